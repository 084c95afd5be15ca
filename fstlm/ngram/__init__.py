"""N-gram models: ARPA files and the trie that looks n-grams up."""
