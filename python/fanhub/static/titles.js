// Shortens long topics to the words that tell them from one another.

// Letters that a card has room for.
const ROOM = 22;
// A word ends with its separators. Those after the first 24 count as one.
function split(topic) {
  const words = topic.split(/(?<=[^\p{L}\p{N}])(?=[\p{L}\p{N}])/u);
  return words.length > 24 ? [...words.slice(0, 24), words.slice(24).join("")] : words;
}

export class Titles {
  // A trie of the long topics' words.
  #root = new Map();

  add(topic) {
    if (topic.length <= ROOM) return;
    let node = this.#root;
    for (const word of split(topic)) {
      if (!node.has(word)) node.set(word, new Map());
      node = node.get(word);
    }
  }

  // Keeps the last word, and each at which another topic goes a different way.
  of(topic) {
    if (topic.length <= ROOM) return topic;
    let node = this.#root;
    const kept = split(topic).map((word, index, words) => {
      const isKept = node.size > 1 || index === words.length - 1;
      node = node.get(word);
      return isKept ? word : "\u2026";
    });
    const isAlone = kept.slice(0, -1).every((word) => word === "\u2026");
    return isAlone ? topic : kept.join("").replace(/\u2026+/g, "\u2026");
  }
}
