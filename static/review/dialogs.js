// Small forms as dialogs. What was typed stays in this tab until it is saved or the dialog is closed.
(() => {
  const draftKey = `dialog ${document.currentScript.dataset.user} ${location.pathname}`;
  const NOT_SAVED = "This may not have been saved yet. What you typed is still here.";
  const NO_ANSWER = "The server did not answer, so this may not have been saved. What you typed is still here: try again.";
  let dialog;
  let outOfDate = false;

  // The browser's order of day and month may not be the clinic's.
  function spellOut(input) {
    const output = input.parentNode.querySelector("output") ?? input.parentNode.appendChild(document.createElement("output"));
    output.value = input.valueAsDate?.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" }) ?? "";
  }

  function warn(textContent) {
    dialog.querySelector(".unsaved")?.remove();
    const notice = Object.assign(document.createElement("p"), { className: "notice warning unsaved", role: "alert", textContent });
    dialog.querySelector("form").before(notice);
  }

  function keepDraft(form) {
    const values = Object.fromEntries(new FormData(form));
    delete values.csrfmiddlewaretoken;
    sessionStorage.setItem(draftKey, JSON.stringify({ url: form.action, values }));
  }

  // Shows the response's form, and says whether it had one.
  async function show(response) {
    const page = new DOMParser().parseFromString((await response?.text().catch(() => "")) ?? "", "text/html");
    const content = page.getElementById("dialog-body");
    if (!content) return false;
    outOfDate ||= response.status === 409;
    if (!dialog) {
      dialog = document.body.appendChild(document.createElement("dialog"));
      dialog.setAttribute("aria-labelledby", "dialog-title");
      dialog.addEventListener("close", () => {
        sessionStorage.removeItem(draftKey);
        if (outOfDate || document.querySelector("[data-refresh]")) location.reload();
      });
    }
    const focused = dialog.open && document.activeElement.name;
    dialog.replaceChildren(content);
    content.querySelectorAll("[type=date]").forEach(spellOut);
    if (!dialog.open) dialog.showModal();
    const choices = ["[aria-invalid]", focused && `[name="${focused}"]`, "[autofocus]"].filter(Boolean);
    choices.map((choice) => content.querySelector(choice)).find(Boolean)?.focus();
    return true;
  }

  const ask = (url, options) => fetch(url, { redirect: "manual", headers: { "X-Dialog": "1" }, ...options }).catch(() => null);

  async function save(form, button) {
    keepDraft(form);
    const response = await ask(form.action, { method: "post", body: new URLSearchParams(new FormData(form)) });
    if (response?.status === 204) sessionStorage.removeItem(draftKey);
    // Once the session has ended, the reload asks for sign-in, and the dialog then comes back with its draft.
    if (response?.type === "opaqueredirect" || [204, 403].includes(response?.status)) return location.reload();
    if (await show(response)) return;
    warn(response?.status === 404 ? "Someone has removed this entry meanwhile, so nothing was saved." : NO_ANSWER);
    if (button) button.disabled = false;
  }

  async function restore({ url, values }) {
    const response = await ask(url);
    if (response?.status === 404) sessionStorage.removeItem(draftKey);
    if (!(await show(response))) return;
    const { elements } = dialog.querySelector("form");
    // Another form means that the change was made after all, as when a test is now to be taken back.
    if (!Object.keys(values).every((name) => elements[name])) return dialog.close();
    for (const [name, value] of Object.entries(values)) elements[name].value = value;
    dialog.querySelectorAll("[type=date]").forEach(spellOut);
    warn(NOT_SAVED);
  }

  document.addEventListener("input", ({ target }) => {
    if (target.type === "date") spellOut(target);
    if (dialog?.contains(target) && target.form?.method === "post") keepDraft(target.form);
  });

  document.addEventListener("click", async (event) => {
    const link = event.target.closest("a");
    if (!link || event.ctrlKey || event.metaKey) return;
    if (link.matches("[data-dialog]")) {
      event.preventDefault();
      if (!(await show(await ask(link.href)))) location.assign(link.href);
    } else if (link.matches("dialog [data-cancel]")) {
      event.preventDefault();
      dialog.close();
    }
  });

  document.addEventListener("submit", async (event) => {
    const { target: form, submitter } = event;
    if (!dialog?.contains(form)) return;
    event.preventDefault();
    if (submitter) submitter.disabled = true;
    if (form.method === "post") save(form, submitter);
    else if (!(await show(await ask(`${form.action}?${new URLSearchParams(new FormData(form))}`)))) form.submit();
  });

  if (sessionStorage.getItem(draftKey)) restore(JSON.parse(sessionStorage.getItem(draftKey)));
})();
