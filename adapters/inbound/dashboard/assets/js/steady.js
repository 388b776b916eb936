// Keeps what someone aims at in its place, and keeps a click from landing on anything else.

/** A finger cannot hover, so a touch holds every list for this long. */
const afterTouch = 4000;

let touched = -Infinity;
addEventListener("pointerdown", ({ pointerType }) => void (pointerType === "touch" && (touched = performance.now())), true);

/** Whether the pointer, the keyboard's focus or a finger may be on its way to one of the rows. @param {Element} list */
export function isHeld(list) {
  return performance.now() < touched + afterTouch || !!list.querySelector(":focus-visible") || (list.matches(":hover") && !matchMedia("(hover: none) and (pointer: coarse)").matches);
}

/** @param {Element | null} element */
const isUsable = (element) => !!element?.checkVisibility() && !element.matches(":disabled");

/** Returns what gives the focus back: to the element that has it now or, if that goes, to the nearest around it that stays. */
export function rememberFocus() {
  /** @type {HTMLElement[]} */
  const path = [];
  for (let at = document.activeElement; at instanceof HTMLElement && at !== document.body; at = at.parentElement) path.push(at);
  return () => {
    if (!path.length || (document.activeElement !== document.body && isUsable(document.activeElement))) return;
    const nearest = path.find(isUsable);
    if (nearest && nearest.tabIndex < 0) nearest.tabIndex = -1;
    nearest?.focus({ preventScroll: true });
  };
}

/** @param {() => void} change */
export function keepingFocus(change) {
  const restore = rememberFocus();
  change();
  restore();
}

/** @type {Element | null} */
let lastClicked = null;

// A row that has gone takes no click, unless it tells of traffic. Nor does what has come under the pointer between the two clicks of a double click.
addEventListener("click", (click) => {
  const control = click.target instanceof Element ? click.target.closest("button, a") : null;
  const strayed = click.detail > 1 && control !== lastClicked;
  if (click.detail <= 1) lastClicked = control;
  if (control && (strayed || control.closest('[data-list="records"] > .gone'))) {
    click.preventDefault();
    click.stopPropagation();
  }
}, true);
