// The pages are rendered by the server. This fetches their slow parts, and plays the filters.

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
        part.innerHTML = await response.text();
        part.ariaBusy = "false";
        part.querySelectorAll(".player").forEach(play);
      }
    } catch {
      part.innerHTML = '<p class="notice error">The console does not answer. Trying again…</p>';
      wait = 5;
    }
  }
  if (wait) setTimeout(load, wait * 1000, part);
}

function play(player) {
  const [button, slider, output] = player.children;
  const names = JSON.parse(slider.dataset.names);
  let timer = null;

  function show(n) {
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
  slider.addEventListener("input", () => (stop(), show(slider.valueAsNumber)));
  button.addEventListener("click", () => {
    if (timer) return stop();
    if (slider.value === slider.max) show(0);
    button.textContent = "Pause";
    timer = setInterval(() => (slider.value === slider.max ? stop() : show(slider.valueAsNumber + 1)), 150);
  });
}

document.querySelectorAll("[data-load]").forEach(load);
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
