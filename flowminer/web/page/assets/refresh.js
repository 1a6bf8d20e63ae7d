// Keeps the live page fresh, and says so plainly when it cannot.

const REFRESH_MS = 2000;
const PATIENCE_MS = 6000;
const connection = document.getElementById("connection");
const icon = document.querySelector("link[rel=icon]");
let lastAnswer = new Date();
let refreshing = false;

function show(fresh) {
  const policy = (page) => page.querySelector("meta[http-equiv]").content;
  if (policy(fresh) !== policy(document)) return location.reload(); // flowminer was upgraded
  for (const details of document.querySelectorAll("details[open]")) {
    fresh.getElementById(details.id)?.setAttribute("open", "");
  }
  document.getElementById("held").hidden = !patch(document.getElementById("page"), fresh.getElementById("page"));
  applyFilter();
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
  let response;
  try {
    // Not location.href: fetch refuses an address that holds a user name.
    response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(response.statusText);
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    showSilence(response?.status);
  } finally {
    refreshing = false;
  }
}

if (connection) {
  setInterval(refresh, REFRESH_MS);
  document.addEventListener("visibilitychange", refresh); // a phone that wakes must not show an old page as new
}
