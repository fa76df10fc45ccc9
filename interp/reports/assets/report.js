"use strict";
// Text from models and users reaches the page only through textContent.
const PAGE_SIZE = 10;
const dataOf = (node) => JSON.parse(node.querySelector("script").textContent);

function add(parent, tag, text = "") {
  const node = parent.appendChild(document.createElement(tag));
  node.textContent = text;
  return node;
}

function drawCard(parent, card) {
  const article = add(parent, "article");
  const header = add(article, "header");
  add(header, "strong", card.title);
  for (const tag of new Set(Object.values(card.tags).flat())) add(header, "span", tag);
  const list = add(article, "dl");
  for (const [heading, text] of Object.entries(card.texts)) {
    add(list, "dt", heading);
    const shades = card.shades[heading];
    const value = add(list, "dd", shades ? "" : text);
    for (const [token, weight] of shades ?? []) {
      const mark = add(value, "mark", token);
      mark.style.setProperty("--weight", weight);
      mark.title = weight;
    }
  }
}

function addMenus(form, cards) {
  const searchLabel = form.firstElementChild;
  const names = new Set(cards.flatMap((card) => Object.keys(card.tags)));
  return [...names].map((name) => {
    const menu = add(form.insertBefore(add(form, "label", name), searchLabel), "select");
    menu.name = name;
    menu.add(new Option("any", ""));
    const values = new Set(cards.flatMap((card) => card.tags[name] ?? []));
    for (const value of [...values].sort()) menu.add(new Option(value, value));
    return menu;
  });
}

function browseReplies(root) {
  const cards = dataOf(root);
  const form = root.querySelector("form");
  const search = form.querySelector("input");
  const menus = addMenus(form, cards);
  const [previous, next] = root.querySelectorAll("button");
  const list = root.querySelector(".cards");
  let start = 0;

  function matches(card) {
    const words = search.value.toLowerCase();
    return (
      menus.every((menu) => !menu.value || card.tags[menu.name]?.includes(menu.value)) &&
      [card.title, ...Object.values(card.texts)].some((text) => text.toLowerCase().includes(words))
    );
  }

  function show(from) {
    start = from;
    const matching = cards.filter(matches);
    const page = matching.slice(start, start + PAGE_SIZE);
    list.replaceChildren();
    for (const card of page) drawCard(list, card);
    root.querySelector("output").textContent = matching.length
      ? `${start + 1} to ${start + page.length} of ${matching.length}`
      : "No reply matches";
    previous.disabled = start === 0;
    next.disabled = start + PAGE_SIZE >= matching.length;
  }

  function follow(link) {
    const tags = JSON.parse(link.dataset.tags);
    search.value = "";
    for (const menu of menus) {
      const value = tags[menu.name] ?? "";
      // A rate of zero has no reply, and so no option yet.
      if (![...menu.options].some((option) => option.value === value)) menu.add(new Option(value, value));
      menu.value = value;
    }
    show(0);
  }

  form.addEventListener("input", () => show(0));
  form.addEventListener("submit", (event) => event.preventDefault());
  previous.addEventListener("click", () => show(start - PAGE_SIZE));
  next.addEventListener("click", () => show(start + PAGE_SIZE));
  for (const link of document.querySelectorAll("a[data-tags]")) {
    link.addEventListener("click", () => follow(link));
  }
  show(0);
}

for (const figure of document.querySelectorAll("figure")) {
  const { data, layout } = dataOf(figure);
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["resetScale2d", "toImage"]] };
  Plotly.newPlot(add(figure, "div"), data, layout, config);
}
const replies = document.getElementById("replies");
if (replies) browseReplies(replies);
