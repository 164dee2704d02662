// The overview's sign-off: its draft, its shortcuts, and the models' opinions that go on the signed page.
const form = document.querySelector(".sign-off");
const { agree, discard, discharged, interval, models, onward, recall, start } = form.elements;
const first = JSON.parse(start.value || "{}");
const inputs = Object.keys(first.values ?? {}).map((name) => form.elements[name]).filter(Boolean);
const steps = form.querySelector(".steps");
const notice = document.getElementById("draft-notice");
const keyOf = (patient) => `sign-off ${form.dataset.user} ${patient}`;
const draftKey = keyOf(form.dataset.patient);

const valueOf = (input) => (input.type === "checkbox" ? (input.checked ? "on" : "") : input.value);
const fill = (input, value) => (input.type === "checkbox" ? (input.checked = Boolean(value)) : (input.value = value));

// Only what differs from the form's first values is a draft, so an untouched plan never outlives a colleague's.
function keepDraft() {
  const changed = inputs.filter((input) => valueOf(input) !== first.values[input.name]);
  const values = Object.fromEntries(changed.map((input) => [input.name, valueOf(input)]));
  if (changed.length) sessionStorage.setItem(draftKey, JSON.stringify({ values, verdicts: first.verdicts, last: form.dataset.last }));
  else sessionStorage.removeItem(draftKey);
}

function restoreDraft({ values, verdicts, last }) {
  for (const input of inputs.filter((input) => input.name in values)) {
    const [value, verdict] = [values[input.name], first.verdicts[input.name]];
    if (verdict && value === verdict) fill(input, "agree");
    else if (verdict === undefined || value !== "agree" || verdicts[input.name] === verdict) fill(input, value);
  }
  notice.hidden = inputs.every((input) => valueOf(input) === first.values[input.name]);
  notice.querySelector("b").hidden = last === form.dataset.last;
}

function showChoices() {
  const chosen = inputs.filter((input) => steps.contains(input) && valueOf(input)).length;
  steps.querySelector("output").value = chosen ? ` (${chosen})` : "";
  interval.value = recall.value;
  recall.labels[0].querySelector("output").value =
    recall.valueAsDate?.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" }) ?? "";
}

if (form.dataset.justSigned) sessionStorage.removeItem(keyOf(form.dataset.justSigned));
if ("posted" in form.dataset) {
  history.replaceState(null, "", location.href); // so that a reload does not send the form again
  keepDraft();
} else if (sessionStorage.getItem(draftKey)) {
  restoreDraft(JSON.parse(sessionStorage.getItem(draftKey)));
}
showChoices();

form.addEventListener("input", ({ target }) => {
  if (target === interval) recall.value = interval.value;
  if (target === discharged && discharged.checked) recall.value = "";
  showChoices();
  keepDraft();
});

document.addEventListener("click", ({ target }) => (steps.open &&= form.contains(target)));
document.addEventListener("keydown", ({ key }) => (steps.open &&= key !== "Escape"));

discard.addEventListener("click", () => {
  for (const input of inputs) fill(input, first.values[input.name]);
  notice.hidden = true;
  showChoices();
  keepDraft();
});

agree?.addEventListener("click", () => {
  for (const option of form.querySelectorAll("option[value=agree]")) option.parentNode.value ||= "agree";
  keepDraft();
  const plan = form.querySelector(".needed textarea");
  (plan && !plan.value.trim() ? plan : (onward ?? form.querySelector(".primary"))).focus();
});

for (const link of document.querySelectorAll(".to-methods")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}

const response = await fetch(form.dataset.models, { headers: { "X-Poll": "1" }, redirect: "error" }).catch(() => null);
if (response?.ok) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of page.querySelectorAll("[id]")) document.getElementById(part.id)?.replaceChildren(...part.childNodes);
  models.value = page.querySelector("[name=models]").value;
} else {
  for (const body of document.querySelectorAll("[id^=models-]")) {
    Object.assign(body.insertRow().insertCell(), { colSpan: 3, textContent: "The models could not be loaded." });
  }
}
