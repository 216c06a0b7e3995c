"use strict";
// Names come from the fabric, so they are only ever set as textContent.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const total = data.roots.reduce((sum, root) => sum + root.size, 0);
const dense = total > 400;
const flagged = new Set(data.findings.flatMap(([, names]) => names));
const changed = new Set(data.changes.flatMap(([, names]) => names));
const colours = new Map();
const nodes = new Map(); // element -> facts
const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
let leaves = 0;

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

function colourOf(domain) {
  // Steps of the golden angle keep neighbouring domains apart.
  if (!colours.has(domain)) colours.set(domain, `hsl(${(colours.size * 137.5 + 205) % 360} 62% 74%)`);
  return colours.get(domain);
}

function draw(parent, branch, above) {
  const path = [branch.name, ...above];
  const box = add(parent, "details", "", branch.branches.length ? "" : "leaf");
  box.open = true;
  add(add(box, "summary", branch.name), "small", branch.size.toLocaleString("en"));
  const inside = add(box, "div", "", "inside");
  if (branch.nodes.length) {
    leaves += 1;
    const grid = add(inside, "div", "", "nodes");
    const columns = Math.ceil(Math.sqrt(branch.nodes.length * (dense ? 2 : 0.5)));
    grid.style.setProperty("--columns", Math.min(columns, dense ? 60 : 6));
    for (const [name, id, domain, subdomain] of branch.nodes) {
      const cell = add(grid, "span", dense ? "" : name, "node");
      if (domain) cell.style.setProperty("--colour", colourOf(domain));
      cell.classList.toggle("flagged", flagged.has(name));
      cell.classList.toggle("changed", changed.has(name));
      const text = [name, id, domain, subdomain, ...path].join("\n").toLowerCase();
      nodes.set(cell, { name, id, domain, subdomain, path, text });
    }
  }
  for (const child of branch.branches) draw(inside, child, path);
}

function describe({ name, id, domain, subdomain, path }) {
  const panel = byId("details");
  panel.replaceChildren();
  add(panel, "h2", name);
  const list = add(panel, "dl");
  const facts = { instance: id, switches: path.join(" < "), domain, "sub-domain": subdomain };
  for (const [term, value] of Object.entries(facts)) {
    if (!value) continue;
    add(list, "dt", term);
    add(list, "dd", value);
  }
}

function mark(matches, verb) {
  const found = [];
  for (const [cell, facts] of nodes) {
    if (cell.classList.toggle("marked", Boolean(matches?.(facts)))) found.push(cell);
  }
  byId("fabric").classList.toggle("marking", Boolean(matches));
  byId("found").textContent = matches ? `${count(found.length, "node")} ${verb}` : "";
  if (!found.length) return;
  for (let box = found[0].closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
  found[0].scrollIntoView({ block: "center" });
  if (found.length === 1) describe(nodes.get(found[0]));
}

function markNames(names) {
  const wanted = new Set(names);
  mark(wanted.size ? ({ name }) => wanted.has(name) : null, "selected");
}

function listNotes(id, heading, notes) {
  if (!notes.length) return;
  add(byId(id), "h2", `${heading} (${notes.length.toLocaleString("en")})`);
  for (const [text, names] of notes.slice(0, data.mostNotes)) {
    add(byId(id), "button", text).addEventListener("click", () => markNames(names));
  }
  if (notes.length > data.mostNotes) add(byId(id), "p", `and ${notes.length - data.mostNotes} more`, "hint");
}

byId("fabric").classList.toggle("dense", dense);
for (const root of data.roots) draw(byId("fabric"), root, []);
document.title = `${data.title} · fabricmap`;
byId("title").textContent = data.title;
byId("caption").textContent = [
  count(total, "node"),
  count(leaves, "leaf", "leaves"),
  colours.size ? count(colours.size, "accelerator domain") : "",
  data.caption,
].filter(Boolean).join(" · ");
listNotes("findings", "Findings", data.findings);
listNotes("changes", "Changes", data.changes);
markNames(data.selected);

byId("fabric").addEventListener("pointerover", ({ target }) => {
  if (nodes.has(target)) describe(nodes.get(target));
});
byId("search").addEventListener("input", ({ target }) => {
  const query = target.value.trim().toLowerCase();
  if (!query) return markNames(data.selected);
  // A whole name finds that node alone, and not also the longer names that contain it.
  const exact = ({ text }) => text.split("\n").includes(query);
  const partial = ({ text }) => text.includes(query);
  const both = (facts) => partial(facts) && exact(facts);
  mark([...nodes.values()].some(both) ? both : partial, "found");
});
