// Lets a mouse, a finger or the keyboard read the charts and the heat map. Runs after site.js.
"use strict";

const tip = document.getElementById("tip");

function showTip(text, x, y) {
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  tip.style.left = `${Math.max(8, Math.min(x + 14, room))}px`;
  tip.style.top = `${Math.max(8, y - tip.offsetHeight - 12)}px`;
}

function columnAt(element, x, count) {
  const { left, width } = element.getBoundingClientRect();
  return Math.max(0, Math.min(count - 1, Math.floor(((x - left) / width) * count)));
}

// A column can be 5 px wide. So the whole chart is one target, and a finger slides along it.
for (const chart of all(".columns")) {
  const columns = [...chart.children];
  const current = () => Number(chart.ariaValueNow) - 1;
  const read = (index) => {
    columns[current()].classList.remove("read");
    const column = columns[Math.max(0, Math.min(columns.length - 1, index))];
    column.classList.add("read");
    chart.ariaValueNow = columns.indexOf(column) + 1;
    chart.ariaValueText = column.dataset.tip;
    const { left, top } = column.getBoundingClientRect();
    showTip(column.dataset.tip, left, Math.max(top, 0) + 60);
  };
  const open = () => columns[current()].dataset.step && (location.hash = columns[current()].dataset.step);
  for (const name of ["pointerdown", "pointermove"]) {
    chart.addEventListener(name, (event) => read(columnAt(chart, event.clientX, columns.length)));
  }
  // A finger cannot hover, so its tap only reads.
  let pointer;
  chart.addEventListener("pointerdown", (event) => (pointer = event.pointerType));
  chart.addEventListener("click", () => pointer === "mouse" && open());
  chart.addEventListener("focus", () => requestAnimationFrame(() => read(current())));
  chart.addEventListener("blur", () => showTip(""));
  chart.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && showTip(""));
  chart.addEventListener("keydown", (event) => {
    const to = { ArrowLeft: current() - 1, ArrowRight: current() + 1, Home: 0, End: columns.length }[event.key];
    if (event.key === "Enter") open();
    if (to === undefined) return;
    event.preventDefault();
    read(to);
  });
}

for (const map of all(".heat")) {
  const [releases, labels] = [map.dataset.releases, map.dataset.labels].map((list) => JSON.parse(list));
  const picker = document.getElementById("picked");
  const pick = (release) => {
    const link = document.getElementById("picked-changes");
    picker.value = among(releases, release) ?? "";
    map.classList.toggle("picked", picker.value !== "");
    map.style.setProperty("--picked", releases.indexOf(picker.value));
    Object.assign(link, { hidden: !picker.value, href: `${link.dataset.page}#${picker.value}` });
    remember("release", picker.value);
  };
  if (chosen("release") && !among(releases, chosen("release")) && map.dataset.log) {
    location.replace(`${map.dataset.log}#${chosen("release")}`); // That page has every commit.
  } else if (chosen("release")) pick(chosen("release"));
  picker.addEventListener("change", () => pick(picker.value));
  map.addEventListener("pointerleave", () => showTip(""));
  map.addEventListener("pointermove", ({ target, clientX, clientY }) => {
    const strip = target.closest("[data-readings]");
    if (!strip) return showTip("");
    const column = columnAt(strip, clientX, releases.length);
    const reading = JSON.parse(strip.dataset.readings)[column];
    showTip(`${strip.previousElementSibling.textContent}\n${map.dataset.package} ${labels[column]}: ${reading}`, clientX, clientY);
  });
  map.addEventListener("click", ({ target, clientX }) => {
    const [heading, strip] = [target.closest("[data-release]"), target.closest("[data-steps]")];
    if (heading) pick(heading.dataset.release === picker.value ? "" : heading.dataset.release);
    const release = strip && releases[columnAt(strip, clientX, releases.length)];
    const hash = strip && JSON.parse(strip.dataset.steps).includes(release) ? `step-${release}` : "";
    if (target.closest("a")) target.closest("a").hash = hash;
  });
}

addEventListener("scroll", () => showTip(""));
addEventListener("keydown", ({ key }) => key === "Escape" && showTip(""));
