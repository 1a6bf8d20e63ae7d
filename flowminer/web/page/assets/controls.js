"use strict";
// Links to an incident, and the Copy buttons.

const TOAST_MS = 2500;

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

addEventListener("click", (event) => event.target.matches("[data-copy]") && copy(event.target));
addEventListener("hashchange", showLinkedIncident);
showLinkedIncident();
