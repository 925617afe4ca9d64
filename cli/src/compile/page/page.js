"use strict";
// Only the rows in view are ever in the document, so the shader's size hardly matters.

const ROW_HEIGHT = 18; // As in the style sheet.
const CONTEXT = 3; // Unchanged rows that stay around a change.
const SIGNS = { added: "+", removed: "−", changed: "~", moved: "↕" };
const [OLD, NEW] = [0, 1];

const $ = id => document.getElementById(id);
const blocks = new Map();
const data = id => blocks.get(id) ?? blocks.set(id, JSON.parse($(id).textContent)).get(id);
const summary = data("summary");

let pass = 0;
let rows = []; // Each is { cells: [old, new] } or { source }. A cell is { line, text, kind, words, partner }.
let shown = []; // Those rows that are not folded away, and a { hidden } for each run of those that are.
let current = null; // The row that was last jumped to.
let lit = null; // The side and name of the value that was clicked.

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Sets the two programs side by side, with the lines that kept their order level with each other.
function rowsOf(index) {
  const { lines, sources, diff } = data(`step-${index}`);
  const cellsOf = (texts, kind) => texts.map((text, line) => ({ line, text, kind, words: [] }));
  const olds = index ? cellsOf(data(`step-${index - 1}`).lines, "removed") : [];
  const news = cellsOf(lines, index ? "added" : "");
  const mark = (cell, kind) => (cell.kind = cell.partner.kind = kind);
  diff.origins.forEach((origin, line) => {
    if (origin === null) return;
    [olds[origin].partner, news[line].partner] = [news[line], olds[origin]];
    mark(news[line], "");
  });
  for (const [line, words] of diff.changed) {
    [news[line].partner.words, news[line].words] = words;
    mark(news[line], "changed");
  }
  for (const line of diff.moved) mark(news[line], "moved");

  const [result, sourceAt] = [[], new Map(sources)];
  const isAlone = cell => cell && (!cell.partner || cell.kind === "moved");
  for (let [left, right] = [0, 0]; left < olds.length || right < news.length; ) {
    const alone = [isAlone(olds[left]), isAlone(news[right])];
    const takes = alone.some(Boolean) ? alone : [true, true];
    const cells = [takes[OLD] ? olds[left++] : null, takes[NEW] ? news[right++] : null];
    if (sourceAt.has(cells[NEW]?.line)) result.push({ source: sourceAt.get(cells[NEW].line) });
    result.push({ cells });
  }
  return result;
}

const isChange = row => Boolean(row?.cells?.some(cell => cell?.kind));

function layOut() {
  const folds = $("fold").checked && pass > 0;
  shown = [];
  rows.forEach((row, index) => {
    const isNear = () => rows.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some(isChange);
    if (!folds || row.isOpen || isNear()) shown.push(row);
    else if (shown.at(-1)?.hidden) shown.at(-1).hidden.push(row);
    else shown.push({ hidden: [row] });
  });
  $("extent").style.height = `${shown.length * ROW_HEIGHT}px`;
  draw();
}

function drawWord(word, side, isMarked) {
  const [, name, note, rest] = word.match(/^(%\w+|@\d+|L\d+|[sv]\d+\b)?((?::\w+)?(?:@\w+)?!?)(.*)$/s);
  if (!name && !isMarked) return word;
  const node = element("span", isMarked ? "word" : "", name ?? "", element("span", "note", note), rest);
  if (name) {
    node.dataset.name = name;
    node.classList.toggle("lit", lit?.side === side && lit.name === name);
    node.onclick = () => {
      lit = node.classList.contains("lit") ? null : { side, name };
      draw();
    };
  }
  return node;
}

function drawCell(cell, side) {
  if (!cell) return element("div", "");
  const number = element("span", "number", `${cell.line + 1} ${SIGNS[cell.kind] ?? " "}`);
  if (cell.kind === "moved") {
    number.title = `Moved ${side === OLD ? "to" : "from"} line ${cell.partner.line + 1}`;
    number.onclick = () => goTo(rows.find(row => row.cells?.includes(cell.partner)));
  }
  const node = element("div", cell.kind, number);
  // Spaces and words alternate.
  cell.text.split(/([^ \t]+)/).forEach((part, index) => {
    node.append(index % 2 ? drawWord(part, side, cell.words.includes(index >> 1)) : part);
  });
  node.title = cell.text.trim();
  return node;
}

function drawRow(row) {
  const node = element("div", row === current ? "row current" : "row");
  if (row.cells) {
    node.append(...row.cells.map(drawCell));
  } else if (row.hidden) {
    node.append(element("div", "folded", `${row.hidden.filter(row => row.cells).length} unchanged lines`));
    node.onclick = () => {
      row.hidden.forEach(row => (row.isOpen = true));
      layOut();
    };
  } else {
    node.append(element("div", ""), element("div", "source", row.source));
  }
  return node;
}

const firstInView = () => Math.floor($("view").scrollTop / ROW_HEIGHT);
const rowsInView = () => Math.ceil($("view").clientHeight / ROW_HEIGHT) + 1;

function draw() {
  const first = firstInView();
  $("rows").style.transform = `translateY(${first * ROW_HEIGHT}px)`;
  $("rows").replaceChildren(...shown.slice(first, first + rowsInView()).map(drawRow));
}

function goTo(row) {
  if (!row) return;
  current = row;
  row.isOpen = true;
  if (!shown.includes(row)) layOut();
  $("view").scrollTop = (shown.indexOf(row) - Math.floor(rowsInView() / 3)) * ROW_HEIGHT;
  draw();
}

// The next row that passes `test`, from the current one or else the top of the view, and round the end.
function find(direction, test) {
  const [first, place] = [firstInView(), shown.indexOf(current)];
  const isInView = place >= first && place < first + rowsInView();
  const start = isInView ? rows.indexOf(current) + direction : rows.indexOf(shown[first].hidden?.[0] ?? shown[first]);
  for (let step = 0; step < rows.length; step++) {
    const index = (start + direction * step + rows.length) % rows.length;
    if (test(rows[index], rows[index - 1])) return rows[index];
  }
}

const goToChange = direction => goTo(find(direction, (row, above) => isChange(row) && !isChange(above)));

function search(direction) {
  const wanted = $("search").value.trim().toLowerCase();
  const holds = text => text?.toLowerCase().includes(wanted);
  const row = find(direction, row => holds(row.source) || row.cells?.some(cell => holds(cell?.text)));
  $("search").setCustomValidity(row ? "" : "Not in this pass");
  goTo(row);
}

function chips(counts, spell) {
  return Object.keys(SIGNS).filter(kind => counts[kind]).map(kind => element("span", kind, spell(kind, counts[kind])));
}

function show(index) {
  if (!summary.passes[index]) return;
  [pass, rows, current, lit] = [index, rowsOf(index), null, null];
  const heading = ([name, lines]) => `After ${name}: ${lines} lines`;
  const [name, , counts] = summary.passes[index];
  $("before").textContent = index ? heading(summary.passes[index - 1]) : "";
  $("after").textContent = heading(summary.passes[index]);
  const legend = chips(counts, (kind, count) => `${SIGNS[kind]} ${count} ${kind}`);
  $("legend").replaceChildren(...(legend.length || !index ? legend : ["The same instructions, in the same order"]));
  [...$("passes").children].forEach((button, it) => button.setAttribute("aria-current", it === index));
  $("earlier").disabled = index === 0;
  $("later").disabled = index === summary.passes.length - 1;
  document.body.classList.toggle("single", index === 0);
  history.replaceState(null, "", `#${name}`);
  $("view").scrollTop = 0;
  layOut();
}

document.title = `${summary.entry} in ${summary.name}`;
$("name").textContent = summary.name;
$("about").textContent = `${summary.entry}: ${summary.about}`;
summary.passes.forEach(([name, , counts], index) => {
  const button = element("button", "", element("b", "", name), ...chips(counts, (kind, count) => SIGNS[kind] + count));
  button.onclick = () => show(index);
  $("passes").append(button);
});
for (const [name, value, description] of summary.statistics) {
  $("statistics").append(Object.assign(element("dt", "", name), { title: description }), element("dd", "", value));
}

const actions = {
  ArrowLeft: ($("earlier").onclick = () => show(pass - 1)),
  ArrowRight: ($("later").onclick = () => show(pass + 1)),
  p: ($("previous").onclick = () => goToChange(-1)),
  n: ($("next").onclick = () => goToChange(1)),
  "/": () => $("search").select(),
};
document.onkeydown = event => {
  if (event.target === $("search")) {
    if (event.key === "Enter") search(event.shiftKey ? -1 : 1);
  } else if (actions[event.key] && !event.ctrlKey && !event.altKey && !event.metaKey) {
    event.preventDefault();
    actions[event.key]();
  }
};
$("fold").onchange = layOut;
$("view").onscroll = window.onresize = draw;
window.onhashchange = () => show(Math.max(0, summary.passes.findIndex(([name]) => `#${name}` === location.hash)));
window.onhashchange();
$("view").focus();
