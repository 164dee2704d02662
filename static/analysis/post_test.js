// Bayes' rule in odds, for the likelihood ratio and both ends of its interval.
const shown = (p) => (p < 0.01 ? "under 1%" : p > 0.99 ? "over 99%" : `${Math.round(100 * p)}%`);

for (const box of document.querySelectorAll("[data-post-test]")) {
  const [input, output] = box.querySelectorAll("input, output");
  input.addEventListener("input", (event) => {
    event.stopPropagation(); // nothing here is unsaved work, so the page may still refresh itself
    const before = input.valueAsNumber / 100;
    const [value, low, high] = box.dataset.postTest.split(" ").map((ratio) => shown((before * ratio) / (1 - before + before * ratio)));
    output.textContent = before > 0 && before < 1
      ? `Post-test probability: ${value} (${low} to ${high})`
      : "Enter a number above 0 and below 100.";
  });
}
