// The controls that change the view. `data-focus` lets the keyboard keep its place when the page is drawn again.
"use strict";

const MOST_CHIPS = 12;
const OPTIONS_AT_ONCE = 300;

function field(title, ...children) {
  const label = element("span", { class: "label" }, title);
  return element("div", { class: "field", role: "group", "aria-label": title }, label, children);
}

// Each choice is { label, changes, isChosen }.
function chips(title, choices) {
  const links = choices.map(({ label, changes, isChosen }) =>
    viewLink(
      changes,
      { "aria-current": isChosen && "true", title: label, "data-focus": `${title} ${label}` },
      abridged(label),
    ),
  );
  return field(title, element("div", { class: "chips" }, links));
}

function oneOf(title, name, choices, chosen) {
  return chips(
    title,
    choices.map(([value, label]) => ({ label, changes: { [name]: value }, isChosen: value === chosen })),
  );
}

// Choices that each add themselves to the setting `name`, or take themselves out.
function toggles(name, choices, chosen, whenNone = []) {
  return choices.map(([value, label]) => {
    const next = chosen.includes(value) ? chosen.filter((one) => one !== value) : [...chosen, value];
    return { label, changes: { [name]: next.length ? next : whenNone }, isChosen: chosen.includes(value) };
  });
}

// The same choices as `chips`. A long list is filled in when it is first used.
function menu(title, choices) {
  const chosen = Math.max(
    choices.findIndex((choice) => choice.isChosen),
    0,
  );
  const option = (index) => element("option", { value: index, selected: index === chosen }, choices[index].label);
  const fill = () =>
    select.length < choices.length &&
    setContent(
      select,
      choices.map((_, index) => option(index)),
    );
  const onchange = () => {
    const { changes, address } = choices[select.value];
    if (address) location.hash = address();
    else changeView(changes);
  };
  const select = element(
    "select",
    { "aria-label": title, "data-focus": title, onchange, onfocus: fill, onpointerdown: fill },
    option(chosen),
  );
  if (choices.length <= OPTIONS_AT_ONCE) fill();
  return field(title, select);
}

function chipsOrMenu(title, choices) {
  return (choices.length > MOST_CHIPS ? menu : chips)(title, choices);
}

// Newest first, for `menu`.
function commitChoices(name, positions, chosen) {
  return Array.from(positions, (position) => new CommitChoice(name, position, position === chosen?.position)).reverse();
}

// There may be thousands, and most readers never open the menu.
class CommitChoice {
  constructor(name, position, isChosen) {
    this.name = name;
    this.position = position;
    this.isChosen = isChosen;
  }

  get label() {
    const { short, date, subject, offBranch } = site.commits.get(this.position);
    const tags = site.tags.filter((tag) => tag.position === this.position).map((tag) => tag.name);
    return [short, ...tags, formatDay(date), offBranch && "(off the branch)", subject.replace(/(?<=^.{72}).+/su, "…")]
      .filter(Boolean)
      .join("  ");
  }

  get changes() {
    return { [this.name]: site.commits.get(this.position).hash };
  }
}

function commandBlock(command) {
  const code = element(
    "code",
    {},
    joined(
      command.split(" ").map((word) => element("span", {}, word)),
      " ",
    ),
  );
  const onclick = async ({ target }) => {
    getSelection().selectAllChildren(code);
    // Only a secure page has a clipboard. Elsewhere the selection is left for the reader to copy.
    const isCopied = await navigator.clipboard?.writeText(command).then(
      () => true,
      () => false,
    );
    target.textContent = isCopied ? "Copied" : "Selected";
  };
  return element(
    "div",
    { class: "command" },
    code,
    element("button", { type: "button", class: "button", onclick }, "Copy"),
  );
}
