// Compares any two releases, and says how well each difference is backed. Runs after site.js.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const pickers = { from: document.getElementById("from"), to: document.getElementById("to") };
const VISIBLE_ROWS = { slower: 20, faster: 20, unconfirmed: 8, missing: 8, same: 3 };

function judge(benchmark, from, to) {
  // Positive where it got worse, and infinite for a count that leaves or reaches zero.
  const worse = benchmark.higher_is_better ? -1 : 1;
  const logRatio = (ratio, slower) => (ratio > 0 ? worse * Math.log(ratio) : slower ? Infinity : -Infinity);
  const [before, after] = [benchmark.values[from], benchmark.values[to]];
  if (before === null || after === null) return { group: "missing", change: 0, basis: "" };
  const [first, last, sign] = from < to ? [from, to, 1] : [to, from, -1];
  const side = (change) => (change > 0 ? "slower" : "faster");

  const check = benchmark.checks[`${first},${last}`];
  if (check?.verdict === "slower" || check?.verdict === "faster") {
    const change = sign * logRatio(check.ratio, check.verdict === "slower");
    return { group: side(change), change, basis: "Compared directly, in pairs", paired: true };
  }
  if (check?.verdict === "same") return { group: "same", change: 0, basis: "The same in a paired comparison" };

  const change = before === after ? 0 : logRatio(after / before, worse * (after - before) > 0);
  const limit = Math.log(data.threshold);
  if (Math.abs(change) <= limit) return { group: "same", change, basis: "" };

  // Steps that cancel out, such as a regression and its fix, back nothing. Nor do steps that explain
  // less than half of the difference.
  const steps = benchmark.steps.filter((step) => step.before >= first && step.after <= last);
  const net = sign * steps.reduce((sum, step) => sum + logRatio(step.ratio, step.slower), 0);
  const along = steps.filter((step) => (sign > 0 === step.slower) === change > 0);
  if (net * Math.sign(change) >= Math.max(limit, Math.abs(change) / 2)) {
    // A regression that was fixed on the way is not to blame.
    const lasting = along.filter((step) => step.fixed === null || step.fixed > last);
    const where = (lasting.length ? lasting : along).map((step) => data.labels[step.after]);
    return { group: side(change), change, basis: `Confirmed step${where.length > 1 ? "s" : ""} in ${where.join(", ")}` };
  }
  return { group: "unconfirmed", change, basis: check?.verdict === "unsure" ? "A paired comparison was unsure" : "" };
}

function sizeWords(benchmark, { group, change, paired }) {
  if (group === "missing" || group === "same") return "";
  const rose = change > 0 !== benchmark.higher_is_better;
  if (!Number.isFinite(change)) return rose ? "up from zero" : "down to zero";
  const factor = Math.exp(Math.abs(change));
  const digits = factor.toFixed(factor < 10 ? 2 : factor < 100 ? 1 : 0);
  return `${paired ? "" : "≈ "}${digits}× ${benchmark.words[Number(rose)]}`;
}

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
      const [textContent, href] = [`${data.labels[step.after]}: ${step.cause}`, `${benchmark.page}#${step.anchor}`];
      item.append(Object.assign(document.createElement("a"), { className: "cause", textContent, href }));
    }
    for (const cure of step.cures) {
      const way = document.getElementById("cure").content.cloneNode(true);
      way.querySelector("p").textContent = `Way round in ${data.labels[step.after]}: ${cure.words}`;
      way.querySelector("code").textContent = cure.command;
      item.append(way);
    }
  }
  return item;
}

function render() {
  const [from, to] = [pickers.from, pickers.to].map((picker) => data.releases.indexOf(picker.value));
  const judged = data.benchmarks.map((benchmark) => ({ benchmark, verdict: judge(benchmark, from, to) }));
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
  document.querySelector("#check code").textContent =
    `jaxperf compare ${data.prefix}${data.releases[from]} ${data.prefix}${data.releases[to]} ${data.arguments}`.trim();
  applySearch();
}

const unknown = [];
for (const [end, fallback] of [["from", data.releases.at(-2) ?? data.releases[0]], ["to", data.releases.at(-1)]]) {
  const known = data.releases.includes(chosen(end));
  if (chosen(end) && !known) unknown.push(chosen(end));
  pickers[end].value = known ? chosen(end) : fallback;
  pickers[end].addEventListener("change", () => {
    for (const [name, picker] of Object.entries(pickers)) remember(name, picker.value);
    render();
  });
}
render();
if (unknown.length) document.getElementById("summary").prepend(`This history lacks ${unknown.join(" and ")}. `);
