// A test waits for every channel's answer, so its button shows that it is at work.

document.addEventListener("submit", ({ submitter }) => {
  if (!submitter?.dataset.busy) return;
  const idle = submitter.textContent;
  Object.assign(submitter, { textContent: submitter.dataset.busy, disabled: true });
  // The Back button brings the page back as it was left.
  addEventListener("pagehide", () => {
    Object.assign(submitter, { textContent: idle, disabled: false });
  });
});
