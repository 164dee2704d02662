// Copying the summary, by the button or by hand, is an export: it goes to the audit trail.
(() => {
  const letter = document.getElementById("letter");
  if (!letter) return;
  const say = (words) => (document.getElementById("copied").textContent = words);
  const audit = () => fetch(letter.form.action, { method: "POST", body: new FormData(letter.form) });
  letter.addEventListener("copy", audit);
  document.getElementById("copy").addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(letter.value);
    } catch {
      letter.select();
      return say("Press Ctrl+C to copy.");
    }
    await audit();
    say("Copied.");
  });
})();
