// Sends the forms that acknowledge and mute. The token is asked for once in a tab, and no cookie ever carries it.
if (connection) {
  const TOKEN_KEY = "flowminer-token";
  const SHOWN_MS = 8000; // a success goes by itself, and a failure stays until it is closed
  let token = "";
  let hiding;

  // A browser may refuse all storage. The token then lasts as long as the page.
  const remember = (given) => {
    token = given;
    try { sessionStorage.setItem(TOKEN_KEY, given); } catch {}
  };
  try { token = sessionStorage.getItem(TOKEN_KEY) ?? ""; } catch {}

  // The demo prints a link that ends so. A fragment reaches no server and no log.
  const takeLinkedToken = () => {
    const linked = location.hash.match(/^#token=([\w-]+)$/);
    if (!linked) return;
    remember(linked[1]);
    history.replaceState(null, "", location.pathname + location.search);
  };
  takeLinkedToken();
  addEventListener("hashchange", takeLinkedToken);

  // Both are outside the part of the page that is refreshed.
  document.body.insertAdjacentHTML("beforeend", `
    <div id="outcome" class="outcome"><p role="status"></p><button hidden>Close</button></div>
    <dialog id="token" class="actions" aria-labelledby="token-title"><form method="dialog">
      <h2 id="token-title">This needs the token</h2>
      <p class="remark">It is that of <code>http.bearer_token_file</code>, or the one in the file <code>token</code> in the
        daemon's state folder. With no state folder, the daemon's log names one.</p>
      <p id="wrong-token" class="critical" role="alert" hidden>That was not the token.</p>
      <input autocomplete="username" value="flowminer" hidden>
      <label class="whole">Token <input type="password" autocomplete="current-password" required></label>
      <button value="go">Continue</button> <button formnovalidate>Cancel</button>
    </form></dialog>`);
  const outcome = document.getElementById("outcome");
  const dialog = document.getElementById("token");

  const tell = (message, failed) => {
    clearTimeout(hiding);
    outcome.className = `outcome ${failed ? "critical" : "good"}`;
    outcome.firstChild.textContent = message;
    outcome.lastChild.hidden = !failed;
    if (message && !failed) hiding = setTimeout(tell, SHOWN_MS, "");
  };
  outcome.lastChild.addEventListener("click", () => tell(""));

  const askForToken = (wasWrong) => new Promise((resolve) => {
    const input = dialog.querySelector("[type=password]");
    document.getElementById("wrong-token").hidden = !wasWrong;
    dialog.returnValue = input.value = "";
    dialog.addEventListener("close", () => resolve(dialog.returnValue ? input.value.trim() : null), { once: true });
    dialog.showModal();
  });

  // Not the action itself: fetch refuses an address that holds a user name. A header carries bytes, not text.
  const send = (form) => fetch(location.origin + new URL(form.action).pathname, {
    method: form.dataset.method,
    headers: { "Content-Type": "application/json", "Flowminer-Token": String.fromCharCode(...new TextEncoder().encode(token)) },
    body: JSON.stringify(Object.fromEntries(new FormData(form))),
  });

  const success = (form, { mute, alerts }) => {
    if (!mute) return "Acknowledged.";
    if (form.dataset.method === "DELETE") return "The mute has ended.";
    const covered = `${alerts.length || "no"} firing alert${alerts.length > 1 ? "s" : ""}`;
    return `Muted until ${mute.until.slice(0, 16).replace("T", " ")} UTC. It covers ${covered}.`;
  };

  const sending = new WeakSet();
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.dataset.method) return;
    event.preventDefault();
    if (sending.has(form)) return;
    sending.add(form);
    tell("");
    try {
      let response = await send(form);
      while (response.status === 401) {
        const given = await askForToken(Boolean(token));
        remember(given ?? "");
        if (given === null) return tell("Nothing was changed.", true);
        response = await send(form);
      }
      if (!response.ok) return tell(await response.text(), true);
      tell(success(form, await response.json()));
      refresh();
    } catch {
      tell("flowminer did not answer, so that may not have been done.", true);
    } finally {
      sending.delete(form);
    }
  });
}
