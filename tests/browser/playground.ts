/** What a user does in the playground, for its tests. */

export const answered = (page) =>
  page.locator("#answers[aria-busy=false] .verdict").first().waitFor();

export const verdicts = (page) => page.locator("#answers .verdict").allTextContents();

/** The percentages of all bars. */
export const shown = async (page) =>
  (await page.locator("#answers .value").allTextContents()).map(parseFloat);

/** Types a whole request. Each question is `[type, instructions, ...lines]`. */
export async function write(page, state, ...questions) {
  await page.getByLabel("State").fill(state);
  const rows = page.locator("fieldset");
  while ((await rows.count()) > questions.length) {
    await page.getByLabel("Remove this question").last().click();
  }
  for (const [at, [type, instructions, ...lines]] of questions.entries()) {
    if ((await rows.count()) === at)
      await page.getByText("Add a question", { exact: true }).click();
    await rows.nth(at).getByLabel("Type").selectOption(type);
    await rows.nth(at).getByLabel("Question", { exact: true }).fill(instructions);
    if (type !== "noul") await rows.nth(at).locator("textarea").fill(lines.join("\n"));
  }
}

/** The request in the form, as the arguments of `write`. */
export function read(page) {
  return page
    .locator("#subject:visible")
    .evaluate(() => [
      document.querySelector("#state").value,
      ...Array.from(
        document.querySelectorAll("fieldset"),
        ({ elements: { type, instructions, items } }) => [
          type.value,
          instructions.value,
          ...(type.value === "noul" ? [] : items.value.split("\n")),
        ],
      ),
    ]);
}

export async function drop(page, name, file) {
  const dataTransfer = await page.evaluateHandle(
    ([name, numbers]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(numbers)], name));
      return transfer;
    },
    [name, [...Buffer.from(file)]],
  );
  await page.dispatchEvent("h1", "drop", { dataTransfer });
}

/** A page needs these settings for `copy`. */
export const CLIPBOARD = { permissions: ["clipboard-read", "clipboard-write"] };

export async function copy(page, format) {
  await page.getByRole("button", { name: `Copy as ${format}` }).click();
  await page.getByText("Copied.").waitFor();
  return page.evaluate(() => navigator.clipboard.readText());
}
