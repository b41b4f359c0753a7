/* examples/order_book.py in C. */
#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct __attribute__((packed)) {
    uint16_t length;
    uint8_t type;
    uint16_t locate, tracking;
    uint8_t timestamp[6];
    uint64_t ref;
    union {
        struct __attribute__((packed)) {
            char side;
            uint32_t shares;
            char stock[8];
            uint32_t price;
        } add;
        uint32_t reduction;
        struct __attribute__((packed)) {
            uint64_t ref;
            uint32_t shares, price;
        } replace;
    };
} Message;

typedef struct {
    uint64_t ref;
    uint32_t shares, price;
    uint16_t locate;
    bool buying;
} Order;

typedef struct {
    Order *slots;
    int64_t mask, live, unknown;
} Book;

static int64_t home(const Book *book, uint64_t ref)
{
    return (ref * 0x9E3779B1 >> 20) & book->mask;
}

static int64_t find(const Book *book, uint64_t ref)
{
    int64_t i = home(book, ref);
    while (book->slots[i].shares && book->slots[i].ref != ref) {
        i = (i + 1) & book->mask;
    }
    return i;
}

static void resize(Book *book, int64_t size)
{
    Book old = *book;
    book->mask = size - 1;
    if (!(book->slots = calloc(size, sizeof(Order)))) {
        abort();
    }
    for (int64_t i = 0; i <= old.mask; i++) {
        if (old.slots[i].shares) {
            book->slots[find(book, old.slots[i].ref)] = old.slots[i];
        }
    }
    free(old.slots);
}

static void add(Book *book, Order order)
{
    if (order.shares == 0) {
        return;
    }
    Order *slot = &book->slots[find(book, order.ref)];
    book->live += slot->shares == 0;
    *slot = order;
    if (4 * book->live > book->mask + 1) {
        resize(book, 2 * (book->mask + 1));
    }
}

static void vacate(Book *book, int64_t gap)
{
    int64_t mask = book->mask;
    for (int64_t i = (gap + 1) & mask; book->slots[i].shares; i = (i + 1) & mask) {
        if (((i - home(book, book->slots[i].ref)) & mask) >= ((i - gap) & mask)) {
            book->slots[gap] = book->slots[i];
            gap = i;
        }
    }
    book->slots[gap].shares = 0;
    book->live--;
}

/* Returns the order as it was. */
static inline Order reduce(Book *book, uint64_t ref, uint32_t shares)
{
    int64_t i = find(book, ref);
    Order order = book->slots[i];
    if (order.shares == 0) {
        book->unknown++;
    } else if (order.shares > shares) {
        book->slots[i].shares -= shares;
    } else {
        vacate(book, i);
    }
    return order;
}

/* Writes the counts of live orders, their shares, and messages about unknown orders. */
void replay(const uint8_t *data, int64_t length, const int64_t *sizes, int64_t *totals)
{
    Book book = {.mask = -1};
    resize(&book, 1024);
    for (int64_t at = 0, size; at + 13 <= length; at += 2 + size) {
        const Message *m = (const Message *)(data + at);
        size = sizes[m->type];
        if (size == 0 || (m->length && be16toh(m->length) != size) || at + 2 + size > length) {
            break;
        }
        if (m->type == 'A' || m->type == 'F') {
            add(&book, (Order){be64toh(m->ref), be32toh(m->add.shares), be32toh(m->add.price),
                               be16toh(m->locate), m->add.side == 'B'});
        } else if (m->type == 'D') {
            reduce(&book, be64toh(m->ref), UINT32_MAX);
        } else if (m->type == 'E' || m->type == 'C' || m->type == 'X') {
            reduce(&book, be64toh(m->ref), be32toh(m->reduction));
        } else if (m->type == 'U') {
            Order old = reduce(&book, be64toh(m->ref), UINT32_MAX);
            if (old.shares) {
                add(&book, (Order){be64toh(m->replace.ref), be32toh(m->replace.shares),
                                   be32toh(m->replace.price), old.locate, old.buying});
            }
        }
    }
    totals[0] = book.live;
    totals[1] = 0;
    totals[2] = book.unknown;
    for (int64_t i = 0; i <= book.mask; i++) {
        totals[1] += book.slots[i].shares;
    }
    free(book.slots);
}
