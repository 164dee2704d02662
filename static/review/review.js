// Small forms as dialogs, the worklist's keys, and a plan that survives a reload.
(() => {
  let dialog;
  let outOfDate = false;

  // The browser's order of day and month may not be the clinic's.
  function spellOut(input) {
    const output = input.parentNode.querySelector("output") ?? input.parentNode.appendChild(document.createElement("output"));
    output.value = input.valueAsDate?.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" }) ?? output.defaultValue;
  }
  document.addEventListener("input", ({ target }) => target.type === "date" && spellOut(target));

  async function show(request, fallback) {
    const response = await request.catch(() => null);
    // A saved form redirects; so does a lapsed session, and the reload then asks for sign-in.
    if (response?.type === "opaqueredirect") return location.reload();
    const page = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
    const content = page.getElementById("dialog-body");
    if (!content) return fallback();
    outOfDate ||= response.status === 409;
    if (!dialog) {
      dialog = document.body.appendChild(document.createElement("dialog"));
      dialog.setAttribute("aria-labelledby", "dialog-title");
      dialog.addEventListener("close", () => (outOfDate || document.querySelector("[data-refresh]")) && location.reload());
    }
    const focused = dialog.open && document.activeElement.name;
    dialog.replaceChildren(content);
    content.querySelectorAll("[type=date]").forEach(spellOut);
    if (!dialog.open) dialog.showModal();
    const choices = ["[aria-invalid]", focused && `[name="${focused}"]`, "[autofocus]"].filter(Boolean);
    choices.map((choice) => content.querySelector(choice)).find(Boolean)?.focus();
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link || event.ctrlKey || event.metaKey) return;
    if (link.matches("[data-dialog]")) {
      event.preventDefault();
      show(fetch(link.href, { redirect: "manual" }), () => location.assign(link.href));
    } else if (link.matches("dialog [data-cancel]")) {
      event.preventDefault();
      dialog.close();
    } else if (link.matches(".dissent")) {
      document.querySelector(link.hash).open = true;
    }
  });

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!dialog?.contains(form)) return;
    event.preventDefault();
    const body = new URLSearchParams(new FormData(form));
    const request =
      form.method === "post"
        ? fetch(form.action, { method: "post", body, redirect: "manual" })
        : fetch(`${form.action}?${body}`, { redirect: "manual" });
    if (event.submitter) event.submitter.disabled = true;
    show(request, () => form.submit());
  });

  async function fillModels(url) {
    const response = await fetch(url, { headers: { "X-Poll": "1" }, redirect: "error" }).catch(() => null);
    if (!response?.ok) {
      for (const body of document.querySelectorAll("[id^=models-]")) {
        Object.assign(body.insertRow().insertCell(), { colSpan: 3, textContent: "The models could not be loaded." });
      }
      return;
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of page.querySelectorAll("[id]")) document.getElementById(part.id)?.replaceChildren(...part.childNodes);
  }
  const models = document.querySelector("[data-models]");
  if (models) fillModels(models.dataset.models);

  const patients = [...document.querySelectorAll(".lines a.open")];
  document.addEventListener("keydown", (event) => {
    const step = { j: 1, k: -1 }[event.key];
    if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    patients[Math.max(0, patients.indexOf(document.activeElement) + step)]?.focus();
  });

  // Saving a dialog reloads the page. The history entry, which is this patient's alone, holds the draft.
  const signOff = document.querySelector(".sign-off");
  if (signOff) {
    const draft = ["plan", "recall"].map((name) => signOff.elements[name]);
    const keep = () => history.replaceState({ draft: draft.map((field) => field.value) }, "");
    draft.forEach((field, at) => (field.value = history.state?.draft?.[at] ?? field.value));
    const { interval, recall } = signOff.elements;
    const update = (event) => {
      if (event?.target === interval) recall.value = interval.value;
      interval.value = recall.value;
      spellOut(recall);
      keep();
    };
    update();
    signOff.addEventListener("input", update);
    signOff.elements.agree?.addEventListener("click", () => {
      for (const option of signOff.querySelectorAll("option[value=agree]")) option.parentNode.value ||= "agree";
      (signOff.elements.onward ?? signOff.querySelector(".primary")).focus();
    });
    signOff.addEventListener("submit", () => history.replaceState(null, ""));
  }
})();
