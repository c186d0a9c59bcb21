"use strict";
// A block, since the page's other script shares the global names.
{
  const box = document.getElementById("device");
  const status = document.getElementById("matches");
  const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const SEARCHED = ["device", "CPU", "GPU", "OS", "ABI"];
  const MOST_SHOWN = 300; // a browser takes seconds to lay out thousands of rows

  function filter(table, words) {
    const headers = Array.from(table.querySelectorAll("th"));
    const columns = headers.filter((th) => SEARCHED.includes(th.textContent.trim()));
    let count = 0;
    for (const row of table.querySelectorAll("tbody tr")) {
      const text = folded(columns.map((th) => row.cells[th.cellIndex].textContent).join(" "));
      const matches = words.every((word) => text.includes(word));
      count += matches;
      // "table-row" also brings out a row that a long table keeps folded away.
      const shown = words.length && count <= MOST_SHOWN ? "table-row" : "";
      row.style.display = matches ? shown : "none";
    }
    table.classList.toggle("found", count > 0);
    return count;
  }

  function search() {
    const words = folded(box.value).split(/\s+/).filter(Boolean);
    let count = 0;
    for (const table of document.querySelectorAll(".devices")) count += filter(table, words);
    document.body.classList.toggle("searching", words.length > 0);
    const found = count === 1 ? "1 row matches" : `${count} rows match`;
    const hint = box.value.includes("@") ? ". E-mail addresses are not published: try its CPU." : "";
    status.textContent = !words.length ? "" : count ? found : `No device matches${hint}`;
  }

  box.addEventListener("input", () => {
    search();
    const query = box.value ? `?${new URLSearchParams({ device: box.value })}` : "";
    history.replaceState(null, "", location.pathname + query);
  });
  document.addEventListener("DOMContentLoaded", () => {
    box.value = new URLSearchParams(location.search).get("device") ?? "";
    if (box.value) search();
  });
}
