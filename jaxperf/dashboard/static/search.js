// Ranks the benchmarks of search-index.js against what people type.
"use strict";

const WEIGHTS = { label: 8, description: 5, keywords: 4, steps: 3, source: 1 };
const stem = (word) => (word.length > 3 ? word.replace(/(ions?|ing|ed|es|e|s)$/, "") : word);

function terms(text) {
  const plain = text.replace(/\w\[\w+\]/g, (code) => `${code[0]} subscript `).toLowerCase();
  const apart = text.replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase();
  return [plain, apart].map((words) => (words.match(/\d+(\.\d+)+|[\p{L}\p{N}]+/gu) ?? []).map(stem));
}

function isOneEditAway(a, b) {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const swapped = a[at] === b[at + 1] && a[at + 1] === b[at] && a.slice(at + 2) === b.slice(at + 2);
  return swapped || [[1, 1], [0, 1], [1, 0]].some(([i, j]) => a.slice(at + i) === b.slice(at + j));
}

function likeness(wanted, term, near) {
  if (term === wanted) return 1;
  if (/^\d+\.\d/.test(wanted)) return term.startsWith(`${wanted}.`) ? 0.6 : 0; // 0.4.1 is not 0.4.10.
  if (term.includes(wanted)) return term.startsWith(wanted) ? 0.6 : wanted.length > 2 ? 0.3 : 0;
  const isNear = near && wanted.length > 3 && (isOneEditAway(wanted, term) || (term.length > 4 && wanted.startsWith(term)));
  return isNear ? 0.5 : 0;
}

function scores(entry, words, near) {
  entry.terms ??= Object.entries(WEIGHTS).map(([field, weight]) => [weight, [...new Set(terms(entry[field]).flat())]]);
  const best = (word, known) => known.reduce((most, term) => Math.max(most, likeness(word, term, near)), 0);
  return words.map((word) => entry.terms.reduce((sum, [weight, known]) => sum + weight * best(word, known), 0));
}

// Those that match every word, or failing that, those that nearly match any.
function rank(query) {
  const words = terms(query.replace(/\w+\[\w*\]|_*getitem_*/gi, " subscript "))[0];
  for (const near of [false, true]) {
    const found = searchIndex
      .map((entry) => ({ entry, parts: scores(entry, words, near) }))
      .filter(({ parts }) => parts.filter(Boolean).length >= Math.max(1, near ? words.length / 2 : words.length))
      .map(({ entry, parts }) => ({ entry, score: parts.reduce((sum, part) => sum + part) }));
    if (found.length || near) return { near, entries: found.sort((a, b) => b.score - a.score).map(({ entry }) => entry) };
  }
}
