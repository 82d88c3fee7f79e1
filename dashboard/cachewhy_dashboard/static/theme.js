// Not a module: it runs before the first paint, so that a dark page never flashes light.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const preferred = () => (system.matches ? "dark" : "light");
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("theme") ?? preferred();
    document.dispatchEvent(new Event("theme"));
  };
  apply();
  system.addEventListener("change", apply);
  document.addEventListener("click", ({ target }) => {
    if (!target.closest("[data-theme-switch]")) return;
    const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    if (theme === preferred()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", theme);
    apply();
  });
}
