/* A circular list whose links live inside its items. A link that is in no list points to itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *previous;
    struct list *next;
};

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Declares `item`. The body may remove that item, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declarator cannot have them */
#define LIST_FOR_EACH(type, item, head, member)                                                    \
    for (struct type *item = list_item((head), (head)->next, offsetof(struct type, member)),       \
                     *item##_next = NULL;                                                          \
         item &&                                                                                   \
         (item##_next = list_item((head), item->member.next, offsetof(struct type, member)),       \
         true);                                                                                    \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *list_item(const struct list *head, struct list *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

static inline void list_init(struct list *list)
{
    list->previous = list;
    list->next = list;
}

static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

/* Does nothing if `link` is already in a list. */
static inline void list_append(struct list *head, struct list *link)
{
    if (!list_is_empty(link))
        return;
    link->previous = head->previous;
    link->next = head;
    head->previous->next = link;
    head->previous = link;
}

static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Removes the first link and returns it, or NULL. */
static inline struct list *list_pop(struct list *head)
{
    struct list *link = head->next;
    if (link == head)
        return NULL;
    head->next = link->next;
    link->next->previous = head;
    list_init(link);
    return link;
}

static inline size_t list_length(const struct list *head)
{
    size_t length = 0;
    for (const struct list *link = head->next; link != head; link = link->next)
        length++;
    return length;
}
