/** Builds an element. Strings become text nodes, so nothing that TfL or a user wrote is ever read as HTML. */
export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function find<Kind extends HTMLElement>(selector: string, kind: new () => Kind): Kind {
  const element = document.querySelector(selector);
  if (!(element instanceof kind)) throw new Error(`the page has no ${selector}`);
  return element;
}

/** An empty text hides the element. */
export function say(selector: string, text: string): void {
  const element = find(selector, HTMLElement);
  // A screen reader announces every write, even of the same words.
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

export const notice = (text: string) => make("p", { className: "notice" }, text);

export const counted = (count: number, noun: string) =>
  `${count.toLocaleString("en-GB")} ${noun}${count === 1 ? "" : "s"}`;

export const cause = (error: unknown) => (error instanceof Error ? error.message : String(error));
