export const $ = (id) => document.getElementById(id);

export const checked = (name) => document.querySelector(`input[name=${name}]:checked`).value;

/** Strings among the children become text, never markup. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Writes only what differs, or a screen reader would say it again on every frame. */
export function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export function addLine(paragraph, text) {
  paragraph.append(paragraph.textContent ? `\n${text}` : text);
}

/** Makes a change. The focus moves to `heir` only if the change hides or disables the control that has it. */
export function handingFocusTo(heir, change) {
  const focused = document.activeElement;
  change();
  if (focused.disabled || focused.closest("[hidden]")) heir.focus({ preventScroll: true });
}
