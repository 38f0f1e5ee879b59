/** The request's pictures, which are chosen, dropped or pasted. The engine judges the files. */

import { element, find } from "./dom.js";

const group = find(HTMLElement, "#pictures");
const chooser = find(HTMLInputElement, "input", group);
const button = find(HTMLButtonElement, "button", group);
const shown = new Map<HTMLElement, File>();

export function readPictures(): File[] {
  return [...shown.values()];
}

export function clearPictures(): void {
  [...shown.keys()].forEach(remove);
}

export function setUpPictures(onChange: () => void): void {
  const take = (files: FileList | null | undefined) => {
    for (const file of files ?? []) add(file, onChange);
    if (files?.length) onChange();
  };
  button.onclick = () => {
    chooser.click();
  };
  chooser.onchange = () => {
    take(chooser.files);
    // So that the same file can be chosen again.
    chooser.value = "";
  };
  document.onpaste = ({ clipboardData }) => {
    // Office programs put a picture of the text beside the text.
    if (!clipboardData?.types.includes("text/plain")) take(clipboardData?.files);
  };
  // Anywhere on the page, since the browser would otherwise leave it for the file.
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

function add(file: File, onChange: () => void): void {
  const preview = Object.assign(new Image(), { alt: file.name, src: URL.createObjectURL(file) });
  const close = element("button", "", "×");
  const item = element("li", "", preview, close);
  Object.assign(close, { type: "button", ariaLabel: `Remove ${file.name}` });
  close.onclick = () => {
    remove(item);
    button.focus();
    onChange();
  };
  shown.set(item, file);
  find(HTMLElement, "ul", group).append(item);
}

function remove(item: HTMLElement): void {
  URL.revokeObjectURL(find(HTMLImageElement, "img", item).src);
  shown.delete(item);
  item.remove();
}
