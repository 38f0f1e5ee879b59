/** The request's pictures, which are chosen, dropped or pasted. Only the engine checks the files. */

import { button, element, find } from "./dom.js";

const group = find(HTMLElement, "#pictures");
const chooser = find(HTMLInputElement, "input", group);
const choose = find(HTMLButtonElement, "button", group);
const shown = new Map<HTMLElement, File>();

export function readPictures(): File[] {
  return [...shown.values()];
}

export function setPictures(files: File[]): void {
  [...shown.keys()].forEach(remove);
  files.forEach(add);
}

export function setUpPictures(onChange: () => void): void {
  const take = (files: FileList | null | undefined) => {
    for (const file of files ?? []) add(withUniqueName(file));
    if (files?.length) onChange();
  };
  choose.onclick = () => {
    chooser.click();
  };
  chooser.onchange = () => {
    take(chooser.files);
    // Without this, choosing the same file again would fire no event.
    chooser.value = "";
  };
  document.onpaste = ({ clipboardData }) => {
    // Office programs copy text together with a picture of it, and the user means the text.
    if (!clipboardData?.types.includes("text/plain")) take(clipboardData?.files);
  };
  // The whole page takes drops, because a browser opens a file that is dropped and not taken.
  document.ondragover =
    document.ondragleave =
    document.ondrop =
      (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        group.classList.toggle("target", event.type === "dragover");
        if (event.type === "drop") take(event.dataTransfer.files);
      };
}

/** Snippets name pictures by file, and a browser calls every pasted one image.png. */
function withUniqueName(file: File): File {
  const taken = new Set(readPictures().map(({ name }) => name));
  let { name } = file;
  for (let copy = 2; taken.has(name); copy++) name = `${copy}-${file.name}`;
  return name === file.name ? file : new File([file], name, { type: file.type });
}

function add(file: File): void {
  const preview = Object.assign(new Image(), { alt: file.name, src: URL.createObjectURL(file) });
  const close = button("×", () => {
    remove(item);
    choose.focus({ preventScroll: true });
    group.dispatchEvent(new Event("input", { bubbles: true }));
  });
  close.ariaLabel = `Remove ${file.name}`;
  const item = element("li", "", preview, close);
  shown.set(item, file);
  find(HTMLElement, "ul", group).append(item);
}

function remove(item: HTMLElement): void {
  URL.revokeObjectURL(find(HTMLImageElement, "img", item).src);
  shown.delete(item);
  item.remove();
}
