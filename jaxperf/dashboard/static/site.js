// What every page shares. Each choice is kept in the address, so that any view can be linked to.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const chosen = (name) => new URLSearchParams(location.search).get(name);
const searchBox = document.querySelector("input[name=q]");

function remember(name, value) {
  const address = new URL(location.href);
  if (value) address.searchParams.set(name, value);
  else address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

// asv's links and its feed point at index.html#..., which is our page now.
function forwardToAsv() {
  const page = document.body.dataset.asv;
  if (page && location.hash && !document.getElementById(location.hash.slice(1))) {
    location.replace(page + location.hash);
  }
}

function applySearch() {
  const words = searchBox.value.toLowerCase().split(/\s+/).filter(Boolean);
  const searching = words.length > 0;
  document.body.classList.toggle("searching", searching);
  for (const item of all("[data-search]")) {
    const text = item.dataset.search.toLowerCase();
    item.hidden = !words.every((word) => text.includes(word));
  }
  const unmatched = (within) => searching && !within.querySelector("[data-search]:not([hidden])");
  for (const group of all("[data-group]")) group.classList.toggle("unmatched", unmatched(group));
  document.getElementById("no-match").hidden = !unmatched(document);
}

function showScale(name) {
  if (!all("[data-plot]").some((plot) => plot.dataset.plot === name)) return;
  for (const plot of all("[data-plot]")) plot.toggleAttribute("hidden", plot.dataset.plot !== name);
  for (const button of all("[data-scale]")) button.setAttribute("aria-pressed", button.dataset.scale === name);
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // The clipboard is closed to pages served over plain HTTP.
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function tipAt({ target, clientX }) {
  const strip = target.closest("[data-readings]");
  if (!strip) return target.dataset.tip;
  const map = strip.closest("[data-labels]").dataset;
  const labels = JSON.parse(map.labels);
  const { left, width } = strip.getBoundingClientRect();
  const column = Math.max(0, Math.min(labels.length - 1, Math.floor(((clientX - left) / width) * labels.length)));
  const reading = JSON.parse(strip.dataset.readings)[column];
  return `${strip.previousElementSibling.textContent}\n${map.package} ${labels[column]}: ${reading}`;
}

function showTip(event) {
  const tip = document.getElementById("tip");
  const text = tipAt(event);
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  tip.style.left = `${Math.max(8, Math.min(event.clientX + 14, room))}px`;
  tip.style.top = `${Math.max(8, event.clientY - tip.offsetHeight - 12)}px`;
}

forwardToAsv();
addEventListener("hashchange", forwardToAsv);
document.body.addEventListener("pointermove", showTip);
document.body.addEventListener("pointerdown", showTip);
addEventListener("scroll", () => (document.getElementById("tip").hidden = true));
showScale(chosen("scale"));

document.body.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-more]")) {
    target.closest("section").classList.add("expanded");
    target.closest("section").querySelector(".more a").focus();
  }
  if (target.matches("[data-scale]")) {
    showScale(target.dataset.scale);
    remember("scale", target.dataset.scale);
  }
});

if (searchBox.form.hasAttribute("data-live")) {
  searchBox.value = chosen("q") ?? "";
  if (searchBox.value) applySearch();
  searchBox.form.addEventListener("submit", (event) => event.preventDefault());
  searchBox.addEventListener("input", () => {
    applySearch();
    remember("q", searchBox.value);
  });
}
