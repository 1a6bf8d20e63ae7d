"use strict";
// The filter, and links to an incident. Both work in a report too.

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

function showLinkedIncident() {
  const linked = [...document.querySelectorAll("[data-alert]")].find((node) => `#${node.dataset.alert}` === location.hash);
  if (!linked) return;
  (linked.querySelector("details") ?? linked).open = true;
  linked.scrollIntoView();
}

filter.addEventListener("input", applyFilter);
addEventListener("hashchange", showLinkedIncident);
showLinkedIncident();
