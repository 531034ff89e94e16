// Shows what dashboard/upgrade.py has decided about any two releases. Runs after site.js.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const pickers = { from: document.getElementById("from"), to: document.getElementById("to") };
const VISIBLE_ROWS = { slower: 20, faster: 20, unconfirmed: 8, missing: 8, same: 3 };

function lookUp(benchmark, from, to) {
  const [before, after] = [benchmark.values[from], benchmark.values[to]];
  if (before === null || after === null) return { group: "missing", change: 0, basis: "" };
  // Positive where it got worse, and infinite for a count that leaves or reaches zero.
  const size = after / before > 0 ? Math.log(Math.abs(after / before)) : (after - before) * Infinity || 0;
  const change = benchmark.higher_is_better ? -size : size;
  const [first, last] = from < to ? [from, to] : [to, from];
  const group = (isSlower) => (isSlower === from < to ? "slower" : "faster");
  const check = benchmark.checks[`${first},${last}`];
  if (check === "same") return { group: "same", change: 0, basis: "The same in a paired comparison" };
  if (check === "slower" || check === "faster") {
    return { group: group(check === "slower"), change, basis: "Compared directly, in pairs", paired: true };
  }
  const [low, high] = benchmark.alike[from];
  if (low <= after && after <= high) return { group: "same", change, basis: "" };
  const backed = benchmark.backed[`${benchmark.stretches[first]},${benchmark.stretches[last]}`];
  if (backed && (group(backed.slower) === "slower") === change > 0) {
    const where = backed.steps;
    return { group: group(backed.slower), change, basis: `Confirmed step${where.length > 1 ? "s" : ""} in ${where.join(", ")}` };
  }
  return { group: "unconfirmed", change, basis: check === "unsure" ? "A paired comparison was unsure" : "" };
}

function sizeWords(benchmark, { group, change, paired }) {
  if (group === "missing" || group === "same") return "";
  const rose = change > 0 !== benchmark.higher_is_better;
  if (!Number.isFinite(change)) return rose ? "up from zero" : "down to zero";
  const factor = Math.exp(Math.abs(change));
  const digits = factor.toFixed(factor < 10 ? 2 : factor < 100 ? 1 : 0);
  return `${paired ? "" : "≈ "}${digits}× ${benchmark.words[Number(rose)]}`;
}

const comparing = (from, to, rest) =>
  `jaxperf compare ${data.prefix}${data.releases[from]} ${data.prefix}${data.releases[to]} ${rest}`.trim();

function row(benchmark, verdict, from, to) {
  const item = document.getElementById("row").content.firstElementChild.cloneNode(true);
  const fill = (selector, text) => Object.assign(item.querySelector(selector), { textContent: text });
  item.dataset.search = JSON.stringify([benchmark.name]);
  fill(".what a", benchmark.label).href = benchmark.page;
  fill(".what small", benchmark.description.split("\n")[0].replaceAll("`", ""));
  fill(".values", `${benchmark.readings[from]} → ${benchmark.readings[to]}`);
  fill(".badge", sizeWords(benchmark, verdict)).classList.add(verdict.group);
  fill(".when small", verdict.basis);
  const lasting = (step) => step.before >= from && step.after <= to && (step.fixed === null || step.fixed > to);
  for (const step of verdict.group === "slower" ? benchmark.steps.filter(lasting) : []) {
    if (step.cause) {
      const [textContent, href] = [`${step.label}: ${step.cause}`, `${benchmark.page}#${step.anchor}`];
      item.append(Object.assign(document.createElement("a"), { className: "cause", textContent, href }));
    }
    for (const cure of step.cures.filter(({ last }) => last >= to)) {
      const way = document.getElementById("cure").content.cloneNode(true);
      const setting = Object.assign(document.createElement("code"), { textContent: cure.line });
      way.querySelector("p").append(`Way round in ${data.labels[to]}: `, setting, `${cure.words}.`);
      showCommand(way.querySelector(".command code"), comparing(from, to, cure.arguments));
      item.append(way);
    }
  }
  return item;
}

function render() {
  const [from, to] = [pickers.from, pickers.to].map((picker) => data.releases.indexOf(picker.value));
  const judged = data.benchmarks.map((benchmark) => ({ benchmark, verdict: lookUp(benchmark, from, to) }));
  const weight = ({ verdict }) => (Number.isFinite(verdict.change) ? Math.abs(verdict.change) : Math.LN2);
  judged.sort((a, b) => weight(b) - weight(a));
  const counts = {};
  for (const [group, visible] of Object.entries(VISIBLE_ROWS)) {
    const section = document.getElementById(group);
    const rows = judged.filter((j) => j.verdict.group === group).map((j) => row(j.benchmark, j.verdict, from, to));
    for (const item of rows.slice(visible)) item.classList.add("more");
    section.querySelector("ol").replaceChildren(...rows);
    section.querySelector(".count").textContent = counts[group] = rows.length;
    section.querySelector(".onward").hidden = rows.length <= visible;
    section.hidden = rows.length === 0 || from === to;
  }
  document.getElementById("summary").textContent =
    from === to
      ? "Choose two different ones."
      : `From ${data.labels[from]} to ${data.labels[to]}: ${counts.slower} slower, ${counts.faster} faster, ` +
        `${counts.unconfirmed} unconfirmed, ${counts.same} with no clear difference.`;
  showCommand(document.querySelector("#check code"), comparing(from, to, data.arguments));
  applySearch();
}

function whyAbsent(name) {
  if (among(data.unmeasured, name)) return `${name} was not measured.`;
  return among(data.others, name) ? `${name} is not among this view's points; the downloads have it.` : `This history lacks ${name}.`;
}

const unknown = [];
const target = among(data.releases, chosen("release")) ?? data.releases.at(-1);
for (const [end, fallback] of [["from", data.releases[data.releases.indexOf(target) - 1] ?? target], ["to", target]]) {
  const [wanted, known] = [chosen(end), among(data.releases, chosen(end))];
  if (wanted && !known) unknown.push(whyAbsent(wanted));
  pickers[end].value = known ?? fallback;
  pickers[end].addEventListener("change", () => {
    for (const [name, picker] of Object.entries(pickers)) remember(name, picker.value);
    render();
  });
}
render();
if (unknown.length) document.getElementById("summary").prepend(`${unknown.join(" ")} `);
