/** How many posts are marked in each tab, over its frames. The toolbar's badge shows it. */

type Counts = Partial<Record<string, Record<number, number>>>;

export async function setCount(
  { tab, frameId = 0 }: chrome.runtime.MessageSender,
  count: number,
): Promise<void> {
  const tabId = tab?.id;
  if (tabId === undefined) return;
  await navigator.locks.request("counts", async () => {
    const key = `count ${tabId}`;
    // The browser clears the badge when the tab goes to another page, whose frames are new.
    const stale = !(await chrome.action.getBadgeText({ tabId }));
    const earlier = stale ? {} : (await chrome.storage.session.get<Counts>(key))[key];
    const frames = { ...earlier, [frameId]: count };
    const total = Object.values(frames).reduce((sum, each) => sum + each);
    await chrome.storage.session.set({ [key]: frames });
    await chrome.action.setBadgeBackgroundColor({ tabId, color: "#3551d1" });
    await chrome.action.setBadgeText({ tabId, text: total ? String(total) : "" });
  });
}

export function forgetTab(tabId: number): Promise<void> {
  return chrome.storage.session.remove(`count ${tabId}`);
}
