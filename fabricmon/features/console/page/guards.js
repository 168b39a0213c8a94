// Keep a click or a key from acting on something that the user did not aim at.

export const SETTLE_MS = 500; // the two clicks of a double-click are closer than this
const MOVED_PX = 4;

const nameOf = (button) => button.getAttribute("aria-label") ?? button.textContent;

function buttonsOnScreen() {
  const all = [...document.querySelectorAll("main button")];
  return new Map(all.map((button) => [button, { name: nameOf(button), top: button.getBoundingClientRect().top }]));
}

/**
 * Run `redraw`. A button that it adds, moves or renames takes no click for a moment, since that
 * click was meant for whatever was there before.
 */
export function guardingButtons(redraw) {
  const before = buttonsOnScreen();
  redraw();
  for (const [button, { name, top }] of buttonsOnScreen()) {
    const was = before.get(button);
    if (was?.name === name && Math.abs(was.top - top) < MOVED_PX) continue;
    button.animate({ pointerEvents: ["none", "none"], opacity: [0.5, 0.9] }, SETTLE_MS);
  }
}

// Holding Enter would press a button, or send a form, again and again.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.tagName !== "TEXTAREA") event.preventDefault();
});
