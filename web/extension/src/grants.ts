/** The sites that the browser lets the extension read. The user can withdraw one in its settings. */

export const grants = {
  /** Whether every one of the match patterns is granted. */
  has(...patterns: string[]): Promise<boolean> {
    return chrome.permissions.contains({ origins: patterns });
  },

  watch(listener: () => void): void {
    chrome.permissions.onAdded.addListener(listener);
    chrome.permissions.onRemoved.addListener(listener);
  },
};
