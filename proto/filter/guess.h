/* Finds what a misspelt word was meant to be. */
#pragma once

#include "proto/filter/glob.h"

enum { WORD_MAX = 64, GUESS_PLACES = 4 };

struct guess {
    char word[WORD_MAX + 1];
    const char *nearest[GUESS_PLACES]; /* The nearest first, then NULLs. They are borrowed. */
    size_t distances[GUESS_PLACES];
};

/* Case does not count, nor does what comes after WORD_MAX bytes. */
struct guess guess_start(struct text word);
/* Keeps `meaning` if `spelling` is a few edits from the word, or if one contains the other. */
void guess_consider(struct guess *guess, struct text spelling, const char *meaning);
/* The same for a word that means itself. */
void guess_offer(struct guess *guess, const char *word);
