#include "proto/filter/guess.h"

#include <ctype.h>
#include <string.h>

#include "proto/base/numbers.h"

/* Swapping two neighbours counts as one edit. Both have at most WORD_MAX characters. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t table[WORD_MAX + 1][WORD_MAX + 1];
    size_t a_size = strlen(a);
    size_t b_size = strlen(b);
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0)
                best = MIN(table[i - 1][j - 1] + (a[i - 1] != b[j - 1]),
                           MIN(table[i - 1][j], table[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, table[i - 2][j - 2] + 1);
            table[i][j] = best;
        }
    }
    return table[a_size][b_size];
}

static size_t word_copy(char word[WORD_MAX + 1], struct text text)
{
    size_t size = MIN(text.size, WORD_MAX);
    for (size_t i = 0; i < size; i++)
        word[i] = (char)tolower((unsigned char)text.data[i]);
    word[size] = '\0';
    return size;
}

struct guess guess_start(struct text word)
{
    struct guess guess = {0};
    word_copy(guess.word, word);
    return guess;
}

/* SIZE_MAX if they are not near. */
static size_t distance_of(const char *word, struct text spelling)
{
    char other[WORD_MAX + 1];
    size_t size = strlen(word), other_size = word_copy(other, spelling);
    size_t apart = size > other_size ? size - other_size : other_size - size;
    if (size > 2 && other_size > 2 && (strstr(other, word) || strstr(word, other)))
        return apart;
    size_t most = 1U + (size > 5) + (size > 9);
    size_t distance = apart <= most ? edit_distance(word, other) : SIZE_MAX;
    return distance <= most ? distance : SIZE_MAX;
}

void guess_consider(struct guess *guess, struct text spelling, const char *meaning)
{
    size_t distance = distance_of(guess->word, spelling), at = 0;
    for (; at < GUESS_PLACES && guess->nearest[at] && guess->distances[at] <= distance; at++)
        if (strcmp(guess->nearest[at], meaning) == 0)
            return;
    if (distance == SIZE_MAX || at == GUESS_PLACES)
        return;
    for (size_t i = GUESS_PLACES - 1; i > at; i--) {
        guess->nearest[i] = guess->nearest[i - 1];
        guess->distances[i] = guess->distances[i - 1];
    }
    guess->nearest[at] = meaning;
    guess->distances[at] = distance;
}

void guess_offer(struct guess *guess, const char *word)
{
    guess_consider(guess, (struct text){word, strlen(word)}, word);
}
