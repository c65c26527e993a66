// The page is whole without this. It adds the search, the filter and the buttons that copy.
const search = document.querySelector("#search");
const reason = document.querySelector("#reason");

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  for (const group of document.querySelectorAll(".group")) {
    const isChosen = !reason.value || group.dataset.reason === reason.value;
    let found = 0;
    for (const row of group.querySelectorAll(".row")) {
      row.text ??= row.textContent.toLowerCase();
      row.hidden = !isChosen || !words.every((word) => row.text.includes(word));
      found += !row.hidden;
    }
    group.hidden = !isChosen || (words.length > 0 && found === 0);
    shown += found;
  }
  const listed = document.querySelectorAll(".group .row").length;
  document.querySelector("#shown").textContent = `${shown} of the ${listed} rows on this page`;
}

if (search) {
  search.addEventListener("input", filter);
  reason.addEventListener("input", filter);
  search.closest("search").hidden = false;
  filter();
}

for (const command of document.querySelectorAll(".command")) {
  const button = Object.assign(document.createElement("button"), { textContent: "Copy" });
  button.addEventListener("click", () => {
    // The clipboard API is missing from a page that is served over plain HTTP.
    getSelection().selectAllChildren(command.querySelector("code"));
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
  command.append(button);
}
