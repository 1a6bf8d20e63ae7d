// Makes the page like a fresh copy of itself by changing only what differs, so the reader's place is kept.

const READERS_OWN = new Set(["open", "hidden"]);

function isSelected(node) {
  const selection = getSelection();
  // The state of things is never held back, or a page would go on saying that an incident fires.
  if (node.parentElement?.closest("[data-current]")) return false;
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

// A child is known by its id or key, or else by its place among the siblings of its tag.
function keyedChildren(parent) {
  const seen = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const name = `${node.nodeName} ${node.id || node.dataset?.key || ""}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return [`${seen.get(name)} ${name}`, node];
  }));
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

// Returns whether something was left out of date because it is selected.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data === fresh.data) return false;
    if (isSelected(old)) return true;
    old.data = fresh.data;
    return false;
  }
  if (old.isEqualNode(fresh)) return false;
  patchAttributes(old, fresh);
  const had = keyedChildren(old);
  const wanted = keyedChildren(fresh);
  let held = false;
  for (const [key, node] of had) {
    if (wanted.has(key)) continue;
    if (isSelected(node)) held = true;
    else node.remove();
  }
  let next = old.firstChild;
  for (const [key, model] of wanted) {
    const node = had.get(key) ?? model;
    if (node !== model) held = patch(node, model) || held;
    // Moving a node takes its focus and selection away, so such a node stays and the others move round it.
    const stays = node === next || (node !== model && (node.contains(document.activeElement) || isSelected(node)));
    if (stays) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
  return held;
}
