// The pages are rendered by the server. This fetches their slow parts, plays the filters, and keeps
// what was typed into a form until the server has taken it.

const shown = new WeakMap();

// A part that has not changed is left alone, with its focus, its selection and its scrolling.
function show(part, html) {
  if (shown.get(part) !== html) {
    shown.set(part, html);
    part.innerHTML = html;
    part.querySelectorAll(".player").forEach(play);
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
  const subject = new URLSearchParams(location.search).get("id");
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

keepDrafts();
document.querySelectorAll("[data-load]").forEach(load);
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
