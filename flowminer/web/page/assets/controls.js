"use strict";
// The filter, links to an incident, and the Copy buttons.

const TOAST_MS = 2500;
const filter = document.getElementById("filter");

// A whole field=value must match whole, so that dstPort=80 does not find 8080. Anything else may match a part.
function applyFilter() {
  const rows = [...document.querySelectorAll("[data-words]")];
  const texts = rows.map((row) => ` ${row.dataset.words.toLowerCase()} `);
  const terms = filter.value.toLowerCase().split(/\s+/).filter(Boolean)
    .map((term) => (term.includes("=") && texts.some((text) => text.includes(` ${term} `)) ? ` ${term} ` : term));
  rows.forEach((row, index) => { row.hidden = !terms.every((term) => texts[index].includes(term)); });
  const note = document.getElementById("no-match");
  if (note) note.hidden = rows.some((row) => !row.hidden);
}

// Earlier releases sent receivers the link /#ID. A report has no other pages, and opens the incident in place.
function showLinkedIncident() {
  const id = location.hash.slice(1);
  if (document.getElementById("history") && /^[\w-]+$/.test(id) && !document.getElementById(id)) {
    return location.replace(`incidents/${id}`);
  }
  const linked = [...document.querySelectorAll("[data-alert]")].find((node) => node.dataset.alert === id);
  linked?.querySelector("details")?.setAttribute("open", "");
  linked?.scrollIntoView();
}

async function copy(button) {
  const text = button.parentElement.querySelector("pre");
  let done = true;
  try {
    await navigator.clipboard.writeText(text.textContent);
  } catch { // over plain HTTP from another host, a page gets no clipboard
    getSelection().selectAllChildren(text);
    done = document.execCommand("copy");
    if (done) getSelection().removeAllRanges();
  }
  const toast = document.getElementById("copied");
  toast.textContent = done ? "Copied" : "Selected; copy it with the keyboard";
  setTimeout(() => { toast.textContent = ""; }, TOAST_MS);
}

filter?.addEventListener("input", applyFilter);
addEventListener("click", (event) => event.target.matches("[data-copy]") && copy(event.target));
addEventListener("hashchange", showLinkedIncident);
showLinkedIncident();
