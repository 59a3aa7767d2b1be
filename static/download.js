// Has the browser save a file, without a link on the page.

/** @type {(url: string, name: string) => void} */
export function download(url, name) {
  const link = document.createElement("a");
  link.href = url;
  link.download = name;
  link.click();
}
