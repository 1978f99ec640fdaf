// The pages are rendered by the server. This fetches their slow parts, plays the filters, keeps
// what was typed into a form until the server has taken it, and sends each form once.

const shown = new WeakMap();

// A part that has not changed is left alone, with its focus, its selection and its scrolling.
function show(part, html) {
  if (shown.get(part) !== html) {
    shown.set(part, html);
    part.innerHTML = html;
    part.querySelectorAll(".player").forEach(play);
    labelCells(part);
  }
  part.ariaBusy = "false";
}

async function load(part) {
  const { load: url, every } = part.dataset;
  let wait = Number(every);
  const inUse = part.querySelector("[data-held]");
  if (part.ariaBusy === "true" || !(document.hidden || inUse)) {
    try {
      const response = await fetch(url, { headers: { "X-Requested-With": "fetch" } });
      if (response.headers.has("Retry-After") || [502, 504].includes(response.status)) {
        wait = 1; // another request is in the way, or a proxy has tired of waiting
      } else {
        show(part, await response.text());
      }
    } catch {
      show(part, '<p class="notice error">The console does not answer. Trying again…</p>');
      wait = 5;
    }
  }
  if (wait) setTimeout(load, wait * 1000, part);
}

function play(player) {
  const [button, slider, output] = player.children;
  const names = JSON.parse(slider.dataset.names);
  let timer = null;

  function turnTo(n) {
    slider.value = n;
    output.value = names[n];
    player.toggleAttribute("data-held", n < names.length - 1);
    for (const curves of document.querySelectorAll(".curves")) {
      curves.querySelector(".shown").classList.remove("shown");
      curves.children[n].classList.add("shown");
    }
  }
  function stop() {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  }
  slider.addEventListener("input", () => (stop(), turnTo(slider.valueAsNumber)));
  button.addEventListener("click", () => {
    if (timer) return stop();
    if (slider.value === slider.max) turnTo(0);
    button.textContent = "Pause";
    timer = setInterval(() => (slider.value === slider.max ? stop() : turnTo(slider.valueAsNumber + 1)), 150);
  });
}

// A draft outlasts a refusal or a sign-in, and goes when its form succeeds or its user signs out.
function keepDrafts() {
  const query = new URLSearchParams(location.search);
  const subject = query.get("id") ?? query.get("name");
  const keyOf = (field) => JSON.stringify([location.pathname, subject, field.name, field.type === "checkbox" && field.value]);
  if (document.querySelector("[data-forget-drafts]")) sessionStorage.clear();
  if (document.querySelector(".notice.message")) {
    JSON.parse(sessionStorage.sent ?? "[]").forEach((key) => sessionStorage.removeItem(key));
  }
  sessionStorage.removeItem("sent");
  for (const field of document.querySelectorAll("[data-draft]")) {
    const [key, property] = [keyOf(field), field.type === "checkbox" ? "checked" : "value"];
    if (key in sessionStorage) field[property] = JSON.parse(sessionStorage[key]);
    field.addEventListener("input", () => (sessionStorage[key] = JSON.stringify(field[property])));
  }
  document.addEventListener("submit", ({ target }) => {
    sessionStorage.sent = JSON.stringify([...target.querySelectorAll("[data-draft]")].map(keyOf));
  });
}

// What a verdict on a case is about to say, since a tick may be out of sight.
function settlement({ form, value }) {
  const opposite = value === "fraud" ? "not_fraud" : "fraud";
  const boxes = [...form.querySelectorAll("[name=ticked]")];
  const given = boxes.map((box) => (!box.checked ? value : form.exceptions.value === "opposite" ? opposite : ""));
  const count = (verdict) => given.filter((each) => each === verdict).length;
  const ticked = boxes.filter((box) => box.checked).map((box) => box.dataset.id);
  const overruled = boxes.filter(({ dataset }, n) => given[n] && dataset.verdict && dataset.verdict !== given[n]);
  return [
    `${count("fraud")} fraud, ${count("not_fraud")} not fraud${count("") ? `, ${count("")} unchanged` : ""}.`,
    ticked.length && `Ticked: ${ticked.slice(0, 10).join(", ")}${ticked.length > 10 ? ", …" : ""}.`,
    overruled.length && `That overrules ${overruled.length} earlier verdict${overruled.length > 1 ? "s" : ""}.`,
    "Go on?",
  ].filter(Boolean).join(" ");
}

// A form with `data-check` is sent there as it is typed, and shows the answer in its <output>.
function checkAsTyped(form) {
  let timer, latest;
  async function check() {
    const body = (latest = new URLSearchParams(new FormData(form)));
    const response = await fetch(form.dataset.check, { method: "POST", body, headers: { "X-Requested-With": "fetch" } });
    const html = await response.text();
    if (body === latest) form.querySelector("output").innerHTML = html;
  }
  form.addEventListener("input", () => (clearTimeout(timer), (timer = setTimeout(check, 250))));
  if (form.when.value) check();
}

// On a phone a table's rows become blocks, in which each cell has to say its column.
function labelCells(root) {
  for (const table of root.querySelectorAll("table:has(thead)")) {
    const names = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const row of table.querySelectorAll("tbody > tr")) {
      if (row.cells.length === names.length) names.forEach((name, n) => (row.cells[n].dataset.label = name));
    }
  }
}

const RESEND_AFTER_MS = 10_000; // for somebody who has stopped a request that hung
let sentAt = -Infinity;

keepDrafts();
labelCells(document);
document.querySelectorAll("[data-load]").forEach(load);
document.querySelectorAll("[data-check]").forEach(checkAsTyped);
addEventListener("pageshow", () => (sentAt = -Infinity));
document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  if (performance.now() - sentAt < RESEND_AFTER_MS) return event.preventDefault(); // a double click
  const question = button?.matches("[data-settles]") ? settlement(button) : (button?.dataset.confirm ?? form.dataset.confirm);
  if (question && !confirm(question)) return event.preventDefault();
  sentAt = performance.now();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.type === "checkbox") {
    event.preventDefault(); // which would press the form's first button
    event.target.click();
  }
});
document.addEventListener("click", ({ target }) => {
  if (!target.dataset.insert) return;
  const field = document.querySelector("[name=when]");
  field.setRangeText(`${target.dataset.insert} `, field.selectionStart, field.selectionEnd, "end");
  field.focus();
  field.dispatchEvent(new Event("input", { bubbles: true }));
});
