// Keeps the live page fresh, and says so plainly when it cannot.

const REFRESH_MS = 2000;
const TIMEOUT_MS = 6000;
const connection = document.getElementById("connection");
const icon = document.querySelector("link[rel=icon]");
let lastAnswer = new Date();
let refreshing = false;

// Where the reader is: what has the focus or is selected, and any open evidence.
function beingRead() {
  const selection = getSelection();
  const selected = selection.isCollapsed ? null : selection.anchorNode.parentElement;
  const open = document.querySelectorAll("details[open] > .evidence");
  return [document.activeElement, selected, ...open].filter((node) => node?.closest("#main"));
}

// A card that is being read stays when its incident ends, and so do those above it, or it would move up.
function cardsToKeep() {
  const cards = [...document.querySelectorAll("#incidents > article")];
  const read = beingRead();
  return cards.slice(0, cards.findLastIndex((card) => read.some((node) => card.contains(node))) + 1);
}

// Scrolls by as much as a change has moved what is being read. At the top of a page, browsers do not.
function inPlace(change) {
  const top = (node) => node.getBoundingClientRect().top;
  const isInView = (node) => top(node) < innerHeight && node.getBoundingClientRect().bottom > 0;
  const places = beingRead().filter(isInView).map((node) => [node, top(node)]);
  document.body.style.minHeight = places.length ? `${scrollY + innerHeight}px` : "";
  change();
  const [anchor, before] = places.find(([node]) => node.isConnected) ?? [];
  if (!anchor) return;
  const wanted = scrollY + top(anchor) - before;
  document.body.style.minHeight = `${wanted + innerHeight}px`;
  scrollTo(scrollX, wanted);
}

function show(fresh) {
  const policy = (page) => page.querySelector("meta[http-equiv]").content;
  if (policy(fresh) !== policy(document)) return location.reload(); // flowminer was upgraded
  for (const details of document.querySelectorAll("details[open]")) {
    fresh.getElementById(details.id)?.setAttribute("open", "");
  }
  inPlace(() => {
    document.getElementById("held").hidden = !patch(document.getElementById("page"), fresh.getElementById("page"));
  });
  document.title = fresh.title;
  icon.href = fresh.querySelector("link[rel=icon]").href;
  connection.hidden = true;
  lastAnswer = new Date();
}

function showSilence(status) {
  const trouble = status === 401 ? "no longer accepts your credentials; reload to sign in" : "is not answering";
  const since = lastAnswer.toISOString().slice(0, 19).replace("T", " ");
  const message = `flowminer ${trouble}. This page is as it was at ${since} UTC.`;
  if (connection.textContent !== message) connection.textContent = message;
  connection.hidden = false;
  document.title = "Not answering · flowminer";
  icon.href = icon.href.replace(/%23\w{6}/, "%23888888");
}

async function refresh() {
  if (refreshing) return;
  refreshing = true;
  const asked = location.search;
  let response;
  try {
    const query = new URLSearchParams(asked);
    for (const card of cardsToKeep()) query.append("keep", card.dataset.key);
    // Not location.href: fetch refuses an address that holds a user name.
    response = await fetch(`${location.origin}${location.pathname}?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    // An unknown incident has a page too, which fills once its id fires.
    if (!response.ok && response.status !== 404) throw new Error(response.statusText);
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    showSilence(response?.status);
  } finally {
    refreshing = false;
  }
  if (asked !== location.search) refresh(); // the filter was typed on meanwhile
}

// The server reads the filter, so that it means what it does everywhere. The address keeps it, to be shared.
function search(event) {
  event.preventDefault();
  const text = event.currentTarget.elements.filter.value.trim();
  history.replaceState(null, "", location.pathname + (text && `?${new URLSearchParams({ filter: text })}`));
  refresh();
}

if (connection) {
  for (const type of ["input", "submit"]) document.getElementById("search")?.addEventListener(type, search);
  setInterval(refresh, REFRESH_MS);
  document.addEventListener("visibilitychange", refresh); // a phone that wakes must not show an old page as new
}
