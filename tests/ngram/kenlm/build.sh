#!/bin/sh
# Makes the files in this folder from the two texts, with KenLM 0.3.0's programs on the path.
set -eu
cd "$(dirname "$0")"
scratch=$(mktemp -d)
for order in 1 2 3 6; do
    lmplz -o $order -S 50M --discount_fallback < text.txt > "$scratch/$order.arpa"
done
cp "$scratch/3.arpa" trigram.arpa
lmplz -o 4 -S 50M --discount_fallback --skip_symbols --prune 1 1 2 < random.txt > pruned.arpa
build_binary probing trigram.arpa probing.bin
build_binary trie trigram.arpa trie.bin
build_binary -r "$scratch/1.arpa $scratch/2.arpa" probing trigram.arpa rest.bin
build_binary -v probing trigram.arpa probing-no-words.bin
build_binary -v -a 255 trie trigram.arpa trie-no-words.bin
build_binary -q 5 trie "$scratch/2.arpa" quantised-2.bin
build_binary -q 6 -b 4 -a 255 trie "$scratch/6.arpa" quantised-array-6.bin
build_binary -p 1.1 probing "$scratch/6.arpa" probing-6.bin

# The fix that wav2vec2's tutorial applies, which lists </s> twice; and <unk> left out.
sed -e '/^[^\t]*\t<unk>/d' -e '/^[^\t]*\t<s>\t/{p;s|<s>|</s>|}' trigram.arpa > "$scratch/odd.arpa"
build_binary probing "$scratch/odd.arpa" probing-odd.bin
build_binary trie "$scratch/odd.arpa" trie-odd.bin
rm -r "$scratch"
