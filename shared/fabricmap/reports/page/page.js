"use strict";
// Names come from the fabric, so they are only ever set as textContent.
const POLL_SECONDS = 15;
const RELOAD_SECONDS = 300;
const MOST_SEARCHED = 100000;
const ALARMING = ["stale", "held", "failing", "unused", "incomplete"];

const byId = (id) => document.getElementById(id);
const dataOf = (page) => JSON.parse(page.getElementById("data").textContent);
const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

let data = dataOf(document);
let nodes, boxes, index; // by name; by switch id; and all that a lower-case word finds
let chosen = null; // a node's name
let lostServerAt = null;

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

function addFacts(parent, facts) {
  const list = add(parent, "dl");
  for (const [term, value, className] of facts.filter(([, value]) => value)) {
    add(list, "dt", term);
    add(list, "dd", value, className);
  }
}

function when(milliseconds) {
  const seconds = Math.max(0, (Date.now() - milliseconds) / 1000);
  const units = [[86400, "day"], [3600, "hour"], [60, "minute"], [1, "second"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? units.at(-1);
  return `${new Date(milliseconds).toLocaleString()} (${count(Math.floor(seconds / size), unit)} ago)`;
}

// The top of the page

function showStates() {
  const panel = byId("states");
  panel.replaceChildren();
  if (lostServerAt) add(panel, "p", `The server has not answered since ${when(lostServerAt)}.`, "bad");
  if (data.observedAt) add(panel, "p", `This map was observed ${when(data.observedAt * 1000)}.`);
  if (data.failure) add(panel, "p", `Discovery fails: ${data.failure}`, "bad");
  for (const target of data.targets) {
    const words = target.states.map((each) => (each === "pinned" ? `pinned to graph ${target.pinned}` : each));
    const tone = target.states.some((each) => ALARMING.includes(each)) ? "bad" : words.length ? "warn" : "good";
    const line = add(panel, "p");
    add(line, "strong", `${target.target}: ${words.join(", ") || "current"}`, tone);
    const age = target.observed_at && `has graph ${target.seq}, confirmed ${when(Date.parse(target.observed_at))}`;
    const causes = Object.values(target.causes).filter((cause) => cause !== data.failure);
    add(line, "span", ["", age, ...causes].filter((each, at) => each || !at).join(" · "));
  }
}

// The fabric

/** Each name within `most` characters, without what all of them share. */
function distinguish(names, most) {
  if (names.every((name) => name.length <= most)) return names;
  const shared = (at) => {
    let length = 0;
    while (length < names[0].length && names.every((name) => at(name, length) === at(names[0], length))) length++;
    return length;
  };
  const [head, tail] = [shared((name, n) => name[n]), shared((name, n) => name.at(-1 - n))];
  const short = names.map((name) => {
    const end = names.length > 1 ? Math.min(name.length, Math.max(name.length - tail, head + 1, most)) : name.length;
    const start = Math.max(0, Math.min(head, end - most));
    const kept = name.slice(start, Math.min(end, start + most));
    return `${start ? "…" : ""}${kept}${start + kept.length < name.length ? "…" : ""}`;
  });
  return short.map((each, at) => (short.indexOf(each) === short.lastIndexOf(each) ? each : names[at]));
}

function remember(word, thing) {
  if (!word) return;
  const key = word.toLowerCase();
  if (!index.has(key)) index.set(key, new Set());
  index.get(key).add(thing);
}

function rememberSwitch(word, box) {
  remember(word, box);
  remember(guidIn(word), box);
}

/** A GUID in one spelling, whether it is typed as S-..., 0x... or with colons. */
function guidIn(word) {
  const digits = word.replaceAll(":", "").match(/^(?:S-|0x|lldp-)?([0-9a-f]{10,16})$/i)?.[1];
  return digits ? `guid ${digits.toLowerCase().replace(/^0+/, "")}` : "";
}

function drawFabric() {
  const total = data.roots.reduce((sum, root) => sum + root.size, 0);
  const dense = total > 400;
  const namesIn = (notes) => new Set(notes.flatMap(([, names]) => names));
  const [flagged, changed] = [namesIn([...data.findings, ...data.faults]), namesIn(data.changes)];
  const marked = new Set(data.selected);
  const colours = new Map();
  let [leaves, tiers] = [0, 0];
  [nodes, boxes, index] = [new Map(), new Map(), new Map()];

  function drawNodes(parent, branch, box, path) {
    const grid = add(parent, "div", "", "nodes");
    const labels = dense ? [] : distinguish(branch.nodes.map(([name]) => name), 16);
    const columns = Math.ceil(Math.sqrt(branch.nodes.length * (dense ? 2 : 0.5)));
    const widest = Math.max(0, ...labels.map((label) => label.length));
    grid.style.setProperty("--width", `${dense ? 11 * Math.min(columns, 60) : Math.min(columns, 6) * (7.3 * widest + 20)}px`);
    branch.nodes.forEach(([name, id, domain, subdomain, placedBy], at) => {
      const element = add(grid, "span", labels[at] ?? "", "node");
      Object.assign(element, { title: name, role: "button", ariaLabel: name, tabIndex: at ? -1 : 0 });
      // Steps of the golden angle keep neighbouring domains apart.
      if (domain && !colours.has(domain)) colours.set(domain, `hsl(${(colours.size * 137.5 + 205) % 360} 62% 74%)`);
      if (domain) element.style.setProperty("--colour", colours.get(domain));
      for (const [mark, names] of Object.entries({ flagged, changed, marked })) element.classList.toggle(mark, names.has(name));
      const node = { element, name, id, domain, subdomain, placedBy, path, box };
      nodes.set(name, node);
      for (const word of [name, id, domain, subdomain]) remember(word, node);
    });
  }

  function draw(parent, branches, above) {
    const labels = distinguish(branches.map((each) => each.name), dense ? 12 : 28);
    branches.forEach((branch, at) => {
      const path = branch.id ? [branch.name, ...above] : [];
      const element = add(parent, "details", "", branch.branches.length ? "" : "leaf");
      const summary = add(element, "summary", labels[at]);
      [element.open, summary.title] = [true, branch.name];
      add(summary, "small", branch.size.toLocaleString("en"));
      const box = { element, name: branch.name, id: branch.id, size: branch.size, path };
      boxes.set(branch.id, box);
      for (const word of [branch.name, branch.id]) rememberSwitch(word, box);
      const inside = add(element, "div", "", "inside");
      if (branch.nodes.length) drawNodes(inside, branch, box, path);
      leaves += Boolean(branch.id && branch.nodes.length);
      tiers = Math.max(tiers, path.length);
      draw(inside, branch.branches, path);
    });
  }

  byId("fabric").replaceChildren();
  byId("fabric").classList.toggle("dense", dense);
  draw(byId("fabric"), data.roots, []);
  for (const [word, group] of data.switches) if (group && boxes.has(group)) rememberSwitch(word, boxes.get(group));
  document.title = `${data.title} · fabricmap`;
  byId("title").textContent = data.title;
  const domains = colours.size ? count(colours.size, "accelerator domain") : "";
  const parts = [count(total, "node"), count(leaves, "leaf", "leaves"), count(tiers, "tier"), domains, data.caption];
  byId("caption").textContent = parts.filter(Boolean).join(" · ");
}

// Choosing and finding

function choose(thing) {
  const panel = byId("details");
  nodes.get(chosen)?.element.classList.remove("chosen");
  chosen = thing?.box ? thing.name : null;
  panel.replaceChildren();
  if (!thing) return add(panel, "p", "Choose a node to see its place.", "hint");
  add(panel, "h2", thing.name);
  if (!thing.box) return addFacts(panel, [["id", thing.id], ["nodes", `${thing.size}`], ["below", thing.path.slice(1).join(" < ")]]);
  thing.element.classList.add("chosen");
  const { id, path, domain, subdomain, placedBy } = thing;
  addFacts(panel, [["instance", id], ["switches", path.join(" < ")], ["domain", domain], ["sub-domain", subdomain], ["origin", placedBy]]);
  for (const [text, names] of [...data.faults, ...data.findings, ...data.changes]) {
    if (names.includes(chosen)) add(panel, "p", text, "note");
  }
}

/** Outlines nodes and switches. The job's own marks stay. */
function point(things, unknown = [], { scroll = true } = {}) {
  for (const element of byId("fabric").querySelectorAll(".found")) element.classList.remove("found");
  for (const { element } of things) element.classList.add("found");
  const found = things.filter((each) => each.box).length;
  byId("fabric").classList.toggle("marking", Boolean(found || data.selected.length));
  const counts = [found && count(found, "node"), things.length - found && count(things.length - found, "switch", "switches")];
  const lacking = unknown.slice(0, 10).join(", ") + (unknown.length > 10 ? ` and ${unknown.length - 10} more` : "");
  const said = [things.length && `${counts.filter(Boolean).join(" and ")} found`, lacking && `not known: ${lacking}`];
  byId("found").textContent = said.filter(Boolean).join("; ");
  if (!scroll) return;
  choose(things.length === 1 ? things[0] : null);
  if (things.length) reveal(things[0].element);
}

function reveal(element) {
  for (let box = element.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
  element.scrollIntoView({ block: element.matches("details") ? "nearest" : "center" });
}

/** Slurm's host lists. A term that is still being typed, or is too long, stays as it is. */
function expand(query) {
  return (query.match(/(?:[^\s,[]|\[[^\]]*\]?)+/g) ?? []).flatMap((term) => {
    let names = [""];
    for (const [at, part] of term.split(/\[([\d,-]+)\]/).entries()) {
      const tails = at % 2 ? [] : [part];
      for (const range of at % 2 ? part.split(",") : []) {
        const [low, high = low] = range.split("-");
        if (!low || !high || +high < +low || (high - low + 1 + tails.length) * names.length > MOST_SEARCHED) return [term];
        for (let n = 0; n <= high - low; n++) tails.push(`${+low + n}`.padStart(low.length, "0"));
      }
      names = names.flatMap((name) => tails.map((tail) => name + tail));
    }
    return names;
  });
}

function search(options) {
  const query = byId("search").value.trim();
  const terms = index.has(query.toLowerCase()) ? [query] : expand(query);
  const [things, unknown] = [new Set(), []];
  for (const term of terms) {
    const word = term.toLowerCase();
    let found = [...(index.get(word) ?? index.get(guidIn(word)) ?? [])];
    // Only a single word that names nothing is taken for a part of names.
    if (!found.length && terms.length === 1) found = [...index].flatMap(([key, each]) => (key.includes(word) ? [...each] : []));
    for (const thing of found) things.add(thing);
    if (!found.length) unknown.push(term);
  }
  point([...things], unknown, options);
}

// The side

function showJob() {
  const panel = byId("job");
  panel.replaceChildren();
  if (!data.selected.length) return;
  add(panel, "h2", `The job: ${count(data.selected.length, "node")}`);
  const own = data.selected.map((name) => nodes.get(name)).filter((node) => node?.path.length);
  const nowhere = data.selected.filter((name) => !(nodes.get(name)?.path.length || nodes.get(name)?.domain));
  const levels = data.verdicts.map(([level, words, isTight]) => [level, words, isTight ? "good" : "warn"]);
  addFacts(panel, [...levels, ["without a place", nowhere.join(", "), "warn"]]);
  const leaves = [...new Set(own.map((node) => node.box))];
  if (!leaves.length) return;
  let at = -1;
  const button = add(panel, "button", `Go through its ${count(leaves.length, "leaf", "leaves")}`);
  button.addEventListener("click", () => {
    at = (at + 1) % leaves.length;
    point([leaves[at]]);
    const size = count(own.filter((node) => node.box === leaves[at]).length, "node");
    button.textContent = `Leaf ${at + 1} of ${leaves.length}: ${leaves[at].name} has ${size}. Next`;
  });
}

function listNotes(id, heading) {
  const panel = byId(id);
  panel.replaceChildren();
  if (data[id].length) add(panel, "h2", `${heading} (${data[id].length.toLocaleString("en")})`);
  for (const [text, names, switches] of data[id]) {
    let things = [...names.map((name) => nodes.get(name)), ...switches.map((each) => boxes.get(each))].filter(Boolean);
    // With no node on the map, it leads to the switches that it names.
    const named = (word) => [...(index.get(word.toLowerCase()) ?? index.get(guidIn(word)) ?? [])];
    if (!things.length) things = [...new Set(text.split(/[\s,:;/()]+/).flatMap(named))].filter((each) => !each.box);
    if (things.length) add(panel, "button", text).addEventListener("click", () => point(things));
    else add(panel, "p", text, "note");
  }
}

function drawAll() {
  const wasChosen = chosen;
  drawFabric();
  showStates();
  showJob();
  listNotes("faults", "Cable faults");
  listNotes("findings", "Findings");
  listNotes("changes", "Changes");
  search({ scroll: false });
  choose(nodes.get(wasChosen));
}

// Keeping current

let [lastNews, loadedAt] = [null, Date.now()];

async function fetched(url) {
  const answer = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(60000) });
  if (!answer.ok) throw new Error(answer.statusText);
  return answer;
}

/** The status is small, and tells when the whole page is worth asking for again. */
async function poll() {
  try {
    const here = `${location.origin}${location.pathname}`;
    const { targets } = await (await fetched(new URL("status", here))).json();
    const news = JSON.stringify(targets.map((each) => ({ ...each, age: 0 })));
    if (news !== lastNews || Date.now() - loadedAt > RELOAD_SECONDS * 1000) {
      const text = await (await fetched(here + location.search)).text();
      const drawn = () => JSON.stringify({ ...data, targets: 0, observedAt: 0, failure: 0 });
      const before = drawn();
      data = dataOf(new DOMParser().parseFromString(text, "text/html"));
      [lastNews, loadedAt] = [news, Date.now()];
      if (drawn() !== before) drawAll();
    }
    lostServerAt = null;
  } catch {
    lostServerAt ??= Date.now();
  }
}

async function tick() {
  if (data.isLive) await poll();
  showStates();
  setTimeout(tick, POLL_SECONDS * 1000);
}

drawAll();
const first = data.selected.map((name) => nodes.get(name)).find(Boolean);
if (first) reveal(first.element);
if (data.selected.length === 1) choose(first);
setTimeout(tick, POLL_SECONDS * 1000);

byId("search").addEventListener("input", () => search());
byId("fabric").addEventListener("click", ({ target }) => {
  if (target.matches(".node")) choose(nodes.get(target.title));
});
byId("fabric").addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (!target.matches(".node")) return;
  const [back, forth] = [target.previousElementSibling, target.nextElementSibling];
  const next = { ArrowLeft: back, ArrowUp: back, ArrowRight: forth, ArrowDown: forth, Enter: target, " ": target }[key];
  if (!next) return;
  event.preventDefault();
  next.focus();
  choose(nodes.get(next.title));
});
