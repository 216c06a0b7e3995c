"use strict";
// Names come from the fabric and cannot be trusted, so they are set only as text, and never as HTML.
const POLL_SECONDS = 15;
const RELOAD_SECONDS = 300;
const MOST_SEARCHED = 100000;
const UNLIMITED_AGE_SECONDS = 900; // for a target that has no maxAge
const ALARMING = ["stale", "held", "failing", "unused", "incomplete"];
const LISTS = {
  faults: "Cable faults",
  quarantined: "In quarantine",
  drifting: "Changes not applied",
  unplaced: "Without a place",
  findings: "Findings",
  accepted: "Accepted faults",
  changes: "Changes",
};

const byId = (id) => document.getElementById(id);
const dataOf = (page) => JSON.parse(page.getElementById("data").textContent);
const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

let data = dataOf(document);
// A thing is a node, a real switch, a group of switches (drawn as a box) or a line of the header.
let things; // by key, such as "node gpu1"
let index; // the things that each lower-case word finds
let chosen = null; // the key of the thing whose details are shown
let pointed = []; // the keys of the things that are outlined
let serverProblem = null; // { since, status } while requests to the server fail

const nodeNamed = (name) => things.get(`node ${name}`);
const elementWith = (key) => document.querySelector(`[data-key="${CSS.escape(key)}"]`);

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

/**
 * Returns a target's states in words, and the class that colours them.
 * A saved page, or one that has lost its server, says "out of date" once its data is too old.
 */
function verdictOn(target) {
  const words = target.states.map((state) => (state === "pinned" ? `pinned to graph ${target.pinned}` : state));
  const isAlarming = target.states.some((state) => ALARMING.includes(state));
  const said = words.join(", ") || "current";
  const confirmedAt = target.max_age && !words.length ? Date.parse(target.observed_at) : data.madeAt * 1000;
  const isOld = Date.now() - confirmedAt > (target.max_age ?? UNLIMITED_AGE_SECONDS) * 1000;
  if (isOld && (serverProblem || !data.isLive)) return [`out of date (it was ${said})`, "bad"];
  if (serverProblem) return [`not known (it was ${said})`, isAlarming ? "bad" : "warn"];
  return [said, isAlarming ? "bad" : words.length ? "warn" : "good"];
}

function describeServerProblem({ since, status }) {
  if (!status) return `The server has not answered since ${when(since)}.`;
  const remedy = status === 401 ? "Reload the page, and give the current token as the password." : "The server's log says why.";
  return `The server has refused this page's requests (HTTP ${status}) since ${when(since)}. ${remedy}`;
}

function showStates() {
  const panel = byId("states");
  panel.replaceChildren();
  if (serverProblem) add(panel, "p", describeServerProblem(serverProblem), "bad");
  const observed = data.observedAt ? `This map was observed ${when(data.observedAt * 1000)}.` : "";
  const saved = data.isLive ? "" : `This page was made ${when(data.madeAt * 1000)}, and is not updated.`;
  add(panel, "p", `${observed} ${saved}`.trim());
  if (data.failure) add(panel, "p", `Discovery fails: ${data.failure}`, "bad");
  for (const target of data.targets) {
    const [words, tone] = verdictOn(target);
    const [line, key] = [add(panel, "p"), `target ${target.target}`];
    add(line, "strong", `${target.target}: ${words}`, tone);
    const checked = target.observe_only ? "only observing, compared with the scan of" : `has graph ${target.seq}, confirmed`;
    const age = target.observed_at && `${checked} ${when(Date.parse(target.observed_at))}`;
    const remarks = [age, ...target.remarks].filter((remark) => remark && remark !== data.failure);
    add(line, "span", remarks.map((remark) => ` · ${remark}`).join(""));
    line.classList.toggle("found", pointed.includes(key));
    const facts = [["engine", target.engine], ["source", target.source], ["state", words]];
    things.set(key, { kind: "target", key, name: target.target, element: line, facts });
  }
}

// The fabric

/** Shortens names to `most` characters by cutting what they share. Names that would become equal stay whole. */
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
  return short.map((label, at) => (short.indexOf(label) === short.lastIndexOf(label) ? label : names[at]));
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

/** Returns a GUID in one spelling, whether it is typed as S-..., 0x... or with colons. Other words give "". */
function guidIn(word) {
  const digits = word.replaceAll(":", "").match(/^(?:S-|0x|lldp-)?([0-9a-f]{10,16})$/i)?.[1];
  return digits ? `guid ${digits.toLowerCase().replace(/^0+/, "")}` : "";
}

function register(kind, id, element, rest) {
  const thing = { kind, key: `${kind} ${id}`, element, ...rest };
  things.set(thing.key, thing);
  (element.querySelector("summary") ?? element).dataset.key = thing.key;
  return thing;
}

/** Adds a node or a switch. Tab stops at the first of a row, and the arrow keys reach the others. */
function addChip(row, label, name, className) {
  const tabIndex = row.childElementCount ? -1 : 0;
  return Object.assign(add(row, "span", label, className), { title: name, role: "button", ariaLabel: name, tabIndex });
}

function drawFabric() {
  const total = data.roots.reduce((sum, root) => sum + root.size, 0);
  const dense = total + data.absent.length > 400;
  const namesIn = (notes) => new Set(notes.flatMap(([, names]) => names));
  const marks = Object.entries({
    flagged: new Set(data.flagged),
    quarantined: namesIn(data.quarantined),
    unplaced: namesIn(data.unplaced),
    changed: namesIn(data.changes),
    marked: new Set(data.selected),
  });
  const faultySwitches = new Set(data.faults.flatMap(([, , switches]) => switches));
  const switchesIn = new Map(data.switches.map(([, , group]) => [group, []]));
  for (const row of data.switches) switchesIn.get(row[2]).push(row);
  const [cables, colours] = [new Map(data.cables), new Map()];
  let [leafGroups, tiers] = [0, 0];
  [things, index] = [new Map(), new Map()];

  function drawNodes(parent, branch, box, path) {
    const grid = add(parent, "div", "", "nodes");
    const labels = dense ? [] : distinguish(branch.nodes.map(([name]) => name), 16);
    const columns = Math.ceil(Math.sqrt(branch.nodes.length * (dense || box.hasSwitches ? 2 : 0.5)));
    const widest = Math.max(0, ...labels.map((label) => label.length));
    grid.style.setProperty("--width", `${dense ? 11 * Math.min(columns, 60) : Math.min(columns, 6) * (7.3 * widest + 22)}px`);
    branch.nodes.forEach(([name, id, domain, subdomain, placedBy], at) => {
      const element = addChip(grid, labels[at] ?? "", name, "node");
      // The hue advances by the golden angle, so that neighbouring domains get clearly different colours.
      if (domain && !colours.has(domain)) colours.set(domain, `hsl(${(colours.size * 137.5 + 205) % 360} 62% 74%)`);
      if (domain) element.style.setProperty("--colour", colours.get(domain));
      for (const [mark, names] of marks) element.classList.toggle(mark, names.has(name));
      const facts = [["instance", id], ["below", path.join(" < ")], ["domain", domain], ["sub-domain", subdomain], ["origin", placedBy]];
      const node = register("node", name, element, { name, domain, path, box, facts, cables: cables.get(name) });
      for (const word of [name, id, domain, subdomain]) remember(word, node);
    });
  }

  function drawSwitches(parent, rows, path) {
    const row = add(parent, "div", "", "switches");
    for (const [name, id, , tier, rail, cableCount] of rows) {
      const element = addChip(row, dense ? "" : [name, rail].filter(Boolean).join(" · "), name, "node switch");
      element.classList.toggle("flagged", faultySwitches.has(name));
      const role = ["leaf switch", "spine switch"][tier] ?? (tier < 0 ? "switch that places no node" : `switch of tier ${tier}`);
      const facts = [["is a", role], ["id", id !== name && id], ["group", path.join(" < ")], ["rail", rail], ["cables", `${cableCount}`]];
      const thing = register("switch", name, element, { name, rail, facts });
      for (const word of [name, id]) rememberSwitch(word, thing);
      remember(rail, thing);
    }
  }

  function draw(parent, branches, above) {
    const labels = distinguish(branches.map((branch) => branch.name), dense ? 12 : 28);
    branches.forEach((branch, at) => {
      const path = branch.id ? [branch.name, ...above] : [];
      const element = add(parent, "details", "", branch.branches.length ? "" : "leaf");
      const summary = add(element, "summary", labels[at]);
      [element.open, summary.title] = [true, branch.name];
      const switches = branch.switches ?? (branch.id && switchesIn.get(branch.id)) ?? [];
      const sizes = [branch.size && count(branch.size, "node"), switches.length && `group of ${count(switches.length, "switch", "switches")}`];
      add(summary, "small", sizes.filter(Boolean).join(", "));
      const facts = [["id", branch.id !== branch.name && branch.id], ["has", summary.lastChild.textContent], ["below", above.join(" < ")]];
      const box = register("group", branch.id || `: ${branch.name}`, element, { name: branch.name, facts, hasSwitches: switches.length });
      if (branch.id) for (const word of [branch.name, branch.id]) rememberSwitch(word, box);
      if (switches.length) drawSwitches(element, switches, path);
      const inside = add(element, "div", "", "inside");
      if (branch.nodes.length) drawNodes(inside, branch, box, path);
      leafGroups += Boolean(branch.id && branch.nodes.length);
      tiers = Math.max(tiers, path.length);
      draw(inside, branch.branches, path);
    });
  }

  const aside = [
    { name: "not on the map", size: data.absent.length, nodes: data.absent.map((name) => [name]), branches: [] },
    { name: "other switches", size: 0, nodes: [], branches: [], switches: switchesIn.get("") },
  ].filter((branch) => branch.size || branch.switches);
  byId("fabric").replaceChildren();
  byId("fabric").classList.toggle("dense", dense);
  draw(byId("fabric"), [...data.roots, ...aside], []);
  for (const [word, group] of data.aliases) {
    const isTaken = index.has(word.toLowerCase()) || index.has(guidIn(word));
    if (things.has(`group ${group}`) && !isTaken) rememberSwitch(word, things.get(`group ${group}`));
  }
  document.title = `${data.title} · fabricmap`;
  byId("title").textContent = data.title;
  const leafSwitches = data.switches.filter(([, , , tier]) => tier === 0).length;
  const parts = [
    count(total, "node"),
    (leafSwitches ? `${count(leafSwitches, "leaf switch", "leaf switches")} in ` : "") + count(leafGroups, "leaf group"),
    data.switches.length && `${count(data.switches.length, "switch", "switches")} in all`,
    count(tiers, "tier"),
    colours.size && count(colours.size, "accelerator domain"),
    data.caption,
  ];
  byId("caption").textContent = parts.filter(Boolean).join(" · ");
}

// Choosing and finding

const isNarrow = () => getComputedStyle(byId("details")).position === "fixed";

/** Shows a thing's details, or else a note's text. `origin` is the key of the button that led here. */
function choose(thing, { note, origin } = {}) {
  const panel = byId("details");
  things.get(chosen)?.element.classList.remove("chosen");
  chosen = thing?.key ?? null;
  panel.replaceChildren();
  panel.scrollTop = 0;
  if (!thing && !note) return add(panel, "p", "Choose a node or a switch to see its place.", "hint");
  const button = add(panel, "button", origin ? "Back" : "Close");
  button.dataset.key = "leave details";
  button.addEventListener("click", () => {
    const next = elementWith(origin ?? thing?.key ?? "");
    choose(null);
    next?.focus();
  });
  if (thing) add(panel, "h2", thing.name);
  const isAbout = ([, names, switches]) => ({ node: names, switch: switches })[thing?.kind]?.includes(thing.name);
  const notes = Object.keys(LISTS).flatMap((list) => data[list].filter(isAbout).map(([text]) => text));
  for (const text of new Set(note ? [note, ...notes] : notes)) add(panel, "p", text, "note");
  if (!thing) return;
  thing.element.classList.add("chosen");
  addFacts(panel, [...thing.facts, ...(thing.cables ?? [])]);
}

/** Outlines the given things in place of the earlier ones. The marks on a job's nodes stay. */
function outline(found) {
  for (const element of document.querySelectorAll("main .found, header .found")) element.classList.remove("found");
  for (const { element } of found) element.classList.add("found");
  pointed = found.map(({ key }) => key);
  byId("fabric").classList.toggle("marking", found.some(({ kind }) => kind === "node") || data.selected.length > 0);
}

/** Outlines things, counts them, and brings the first into view. */
function point(found, { unknown = [], note, origin, scroll = true } = {}) {
  outline(found);
  const ofKind = (wanted) => found.filter(({ kind }) => kind === wanted);
  const kinds = [["node"], ["switch", "switches"], ["group"]].filter(([kind]) => ofKind(kind).length);
  const counts = kinds.map(([kind, plural]) => count(ofKind(kind).length, kind, plural)).join(" and ");
  const lacking = unknown.slice(0, 10).join(", ") + (unknown.length > 10 ? ` and ${unknown.length - 10} more` : "");
  byId("found").textContent = [counts && `${counts} found`, lacking && `not known: ${lacking}`].filter(Boolean).join("; ");
  const foremost = [ofKind("node"), ofKind("switch")].find((some) => some.length) ?? found;
  choose(foremost.length === 1 ? foremost[0] : null, { note, origin });
  if (!found.length || !scroll) return;
  reveal(foremost[0].element);
  // On a phone the list scrolls out of view, so the focus must not stay in it.
  if (origin && isNarrow()) (elementWith(foremost[0].key) ?? elementWith("leave details")).focus({ preventScroll: true });
}

function reveal(element) {
  for (let box = element.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
  (element.querySelector(":scope > summary") ?? element).scrollIntoView({ block: element.closest("main") ? "center" : "nearest" });
}

/** Expands host lists such as gpu[1-4]. A term that is still being typed, or has too many names, stays as it is. */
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

const thingsCalled = (word) => [...(index.get(word.toLowerCase()) ?? index.get(guidIn(word)) ?? [])];

function search(options) {
  const query = byId("search").value.trim();
  const terms = index.has(query.toLowerCase()) ? [query] : expand(query);
  const [all, unknown] = [new Set(), []];
  for (const term of terms) {
    let found = thingsCalled(term);
    // If the query is one word that matches no whole name, look for names that contain it.
    if (!found.length && terms.length === 1) found = [...index].flatMap(([word, named]) => (word.includes(term.toLowerCase()) ? [...named] : []));
    for (const thing of found) all.add(thing);
    if (!found.length) unknown.push(term);
  }
  point([...all], { unknown, ...options });
}

// The side panel

function showJob() {
  const panel = byId("job");
  panel.replaceChildren();
  if (!data.selected.length) return;
  add(panel, "h2", `The job: ${count(data.selected.length, "node")}`);
  const own = data.selected.map(nodeNamed).filter((node) => node?.path.length);
  const nowhere = data.selected.filter((name) => !(nodeNamed(name)?.path.length || nodeNamed(name)?.domain));
  const levels = data.verdicts.map(([level, words, isTight]) => [level, words, isTight ? "good" : "warn"]);
  addFacts(panel, [...levels, ["without a place", nowhere.join(", "), "warn"]]);
  const groups = [...new Set(own.map((node) => node.box))];
  if (!groups.length) return;
  let at = -1;
  const button = add(panel, "button", `Go through its ${count(groups.length, "leaf group")}`);
  button.dataset.key = "job";
  button.addEventListener("click", () => {
    at = (at + 1) % groups.length;
    const size = count(own.filter((node) => node.box === groups[at]).length, "node");
    point([groups[at]], { note: `Leaf group ${at + 1} of ${groups.length} has ${size} of the job.`, origin: "job" });
  });
}

/**
 * Returns what to outline for a note. That is the first of these that exists: the nodes and switches that it
 * lists, the switches that its text names, its target, or the whole map.
 */
function subjectsOf([text, names, switches, target]) {
  const listed = [...names.map(nodeNamed), ...switches.map((id) => things.get(`switch ${id}`) ?? things.get(`group ${id}`))];
  const named = text.split(/\.?[\s,:;/()]+/).flatMap((word) => thingsCalled(word).filter(({ kind, rail }) => kind !== "node" && rail !== word));
  const roots = data.roots.map((root) => things.get(`group ${root.id || `: ${root.name}`}`));
  const choices = [listed, named, [things.get(`target ${target}`)], roots].map((found) => [...new Set(found.filter(Boolean))]);
  return choices.find((found) => found.length) ?? [];
}

function listNotes(list, heading) {
  const panel = byId(list);
  panel.replaceChildren();
  if (data[list].length) add(panel, "h2", `${heading} (${data[list].length.toLocaleString("en")})`);
  for (const note of data[list]) {
    const button = add(panel, "button", note[0]);
    button.dataset.key = `${list} ${note[0]}`;
    button.addEventListener("click", () => point(subjectsOf(note), { note: note[0], origin: button.dataset.key }));
  }
}

/** Draws everything, and keeps what the reader has closed, chosen, found, focused and scrolled to. */
function drawAll() {
  const closed = [...document.querySelectorAll("details:not([open]) > summary")].map((summary) => summary.dataset.key);
  const focused = document.activeElement?.dataset.key;
  const panes = [document.documentElement, byId("fabric"), byId("lists")].map((pane) => [pane, pane.scrollTop]);
  drawFabric();
  showStates();
  showJob();
  for (const [list, heading] of Object.entries(LISTS)) listNotes(list, heading);
  outline(pointed.map((key) => things.get(key)).filter(Boolean));
  choose(things.get(chosen));
  for (const key of closed) things.get(key)?.element.removeAttribute("open");
  if (focused) elementWith(focused)?.focus({ preventScroll: true });
  for (const [pane, top] of panes) pane.scrollTop = top;
}

// Keeping current

let [lastNews, loadedAt] = [null, Date.now()];

async function fetched(url) {
  const headers = { "X-Requested-With": "fetch" }; // so that a refusal opens no login dialog
  const answer = await fetch(url, { cache: "no-store", headers, signal: AbortSignal.timeout(60000) });
  if (!answer.ok) throw Object.assign(new Error(answer.statusText), { status: answer.status });
  return answer;
}

/** Asks for the status, which is small, and for the whole page only when that has changed. */
async function poll() {
  try {
    const here = `${location.origin}${location.pathname}`;
    const { targets } = await (await fetched(new URL("status", here))).json();
    const news = JSON.stringify(targets.map((target) => ({ ...target, age: 0 })));
    if (news !== lastNews || Date.now() - loadedAt > RELOAD_SECONDS * 1000) {
      const text = await (await fetched(here + location.search)).text();
      const drawn = () => JSON.stringify({ ...data, targets: 0, madeAt: 0, observedAt: 0, failure: 0 });
      const before = drawn();
      data = dataOf(new DOMParser().parseFromString(text, "text/html"));
      [lastNews, loadedAt] = [news, Date.now()];
      if (drawn() !== before) drawAll();
    }
    serverProblem = null;
  } catch (error) {
    serverProblem = { since: serverProblem?.since ?? Date.now(), status: error.status };
  }
}

async function tick() {
  if (data.isLive) await poll();
  showStates();
  setTimeout(tick, POLL_SECONDS * 1000);
}

drawAll();
const first = data.selected.map(nodeNamed).find(Boolean);
if (first && !isNarrow()) reveal(first.element);
if (data.selected.length === 1) choose(first);
setTimeout(tick, POLL_SECONDS * 1000);

// On a phone, scrolling to a match would move the search field out of view, so only Enter scrolls.
byId("search").addEventListener("input", () => search({ scroll: !isNarrow() }));
byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && search({ origin: "search" }));
byId("fabric").addEventListener("click", ({ target }) => {
  if (!target.matches(".node")) return;
  choose(things.get(target.dataset.key));
  target.scrollIntoView({ block: "nearest" });
});
byId("fabric").addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (!target.matches(".node")) return;
  const [back, forth] = [target.previousElementSibling, target.nextElementSibling];
  const next = { ArrowLeft: back, ArrowUp: back, ArrowRight: forth, ArrowDown: forth, Enter: target, " ": target }[key];
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && elementWith("leave details")?.click());
// The browser does not scroll to a focused element that is on the screen, even if the details panel covers it.
document.addEventListener("focusin", ({ target }) => {
  if (isNarrow() && target.matches(":focus-visible") && !target.closest("#details")) target.scrollIntoView({ block: "nearest" });
});
