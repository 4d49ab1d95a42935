// Sorts and filters the inventory's rows. The choices are kept in the address, so that a view can be shared.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function find(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${selector}`);
  return element;
}

const body = find("tbody", HTMLTableSectionElement);
const filter = find("[name=filter]", HTMLInputElement);
const kind = find("[name=kind]", HTMLSelectElement);
const attention = find("[name=attention]", HTMLInputElement);
const sort = find("[name=sort]", HTMLInputElement);
const headings = [...document.querySelectorAll("th")];
const rows = [...body.rows].map((element) => {
  const cells = [...element.cells].map((cell) => cell.textContent ?? "");
  return { element, cells, text: cells.join(" ").toLowerCase() };
});
// By number, so that 1.9 comes before 1.10.
const collator = new Intl.Collator("en", { numeric: true });

/** @returns {void} */
function show() {
  const words = filter.value.toLowerCase().split(/\s+/);
  const chosen = rows.filter(({ element, text }) =>
    words.every((word) => text.includes(word)) &&
    (!kind.value || element.dataset.kind === kind.value) &&
    (!attention.checked || element.classList.contains("attention"))
  );
  const direction = sort.value.startsWith("-") ? -1 : 1;
  const column = headings.findIndex((heading) => heading.textContent === sort.value.replace(/^-/, ""));
  if (column >= 0) {
    // Empty cells go last either way.
    chosen.sort(({ cells: one }, { cells: other }) =>
      Number(!one[column]) - Number(!other[column]) || direction * collator.compare(one[column], other[column])
    );
  }
  headings.forEach((heading, index) => {
    heading.ariaSort = index !== column ? null : direction > 0 ? "ascending" : "descending";
  });
  body.replaceChildren(...chosen.map(({ element }) => element));
  find("output", HTMLOutputElement).value = `${chosen.length} of ${rows.length} rows`;
}

const form = find("form", HTMLFormElement);

/** @returns {void} */
function choose() {
  const choices = [...new FormData(form)].map(([name, value]) => [name, String(value)]).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(choices)}`);
  show();
}

form.addEventListener("input", choose);
form.addEventListener("submit", (event) => event.preventDefault());
for (const heading of headings) {
  heading.addEventListener("click", () => {
    sort.value = (sort.value === heading.textContent ? "-" : "") + heading.textContent;
    choose();
  });
}

const given = new URLSearchParams(location.hash.slice(1));
for (const field of [filter, kind, sort]) field.value = given.get(field.name) ?? "";
attention.checked = given.has(attention.name);
show();
