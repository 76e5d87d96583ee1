#include "proto/filter/filter.h"
#include "proto/filter/name_spelling.h"
#include "support/test.h"

#define STRING "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"

static const struct {
    const char *name;
    const char *selected_by[5];
    const char *missed_by[4];
} NAMES[] = {
    {"int db::fetch<int>(int)",
     {"db::fetch", "db::*", "db::fetch<int>", "db::fetch<int>(int)", "int db::*"},
     {"db::fetch<long>", "int*", "fetch"}},
    {STRING " db::get<std::pair<int, int> >(int) [clone .isra.0]",
     {"db::get", "db::*"},
     {"std::*"}},
    {"std::vector<int, std::allocator<int> >::push_back(int const&)",
     {"std::vector::push_back", "std::*", "*::push_back"},
     {"std::vector"}},
    {"db::name[abi:cxx11](int) const", {"db::name", "db::name(int) const"}, {"db::name(long)"}},
    {STRING "::append(char const*)",
     {"std::basic_string::append", "std::string::append(char const*)"},
     {"*::char_traits"}},
    {"db::(anonymous namespace)::step(int)",
     {"db::step", "db::(anonymous namespace)::step"},
     {"db"}},
    {"void (anonymous namespace)::run<3>()", {"run", "*::run<3>"}, {"void"}},
    {"decltype (({parm#1}.size)()) db::count<db::Row>(db::Row const&)",
     {"db::count"},
     {"decltype*"}},
    {"bool db::operator< <int>(db::Key<int>, db::Key<int>)",
     {"db::operator<", "db::*"},
     {"db::operator"}},
    {"std::ostream& db::operator<< <int>(std::ostream&, int)",
     {"db::operator<<"},
     {"std::*", "db::operator<"}},
    {"db::Row::operator unsigned long() const",
     {"db::Row::operator unsigned long", "db::*"},
     {"long"}},
    {"db::Pool::operator new[](unsigned long)",
     {"db::Pool::operator new[]"},
     {"db::Pool::operator new"}},
    {"db::Table<int>::operator()(int)", {"db::Table::operator()"}, {"db::Table::operator"}},
    {"db::Table::scan(int) const::{lambda(int)#1}::operator()(int) const",
     {"db::Table::scan::*", "db::*"},
     {"db::Table::scan"}},
    {"void db::pick<((1)>(2))>(char*) requires Small<int>", {"db::pick"}, {"Small*"}},
    {"app[92a842c6]::db::query", {"app::db::query", "app::db::*"}, {"app::db"}},
    {"core[3c1c0]::mem::swap::<fn(u8) -> app[92a8]::Row>",
     {"core::mem::swap", "core::mem::swap::<fn(u8) -> app::Row>"},
     {"app::*"}},
    {"<app[92a8]::Server<u8>>::run::{closure#0}",
     {"app::Server::run::*", "app::*"},
     {"app::Server::run"}},
    {"<app::Row as core::fmt::Debug>::fmt::h0123456789abcdef",
     {"app::Row::fmt", "<app::Row as core::fmt::Debug>::fmt"},
     {"core::*"}},
    {"parse.constprop.0.isra.0", {"parse"}, {"pars"}},
    {"parse.llvm.1234", {"parse"}, {"llvm"}},
    {"net.partition", {"net.*"}, {"net"}},
    {"audit | int db::serve<int>(int) [folded]", {"audit", "db::serve", "*folded*"}, {"serve"}},
    {"@(41caa0)", {"@*"}, {"@"}},
};

TEST_EACH(a_function_is_found_by_the_name_in_its_source, NAMES)
{
    const char *name = NAMES[_i].name;
    for (size_t i = 0; i < COUNT_OF(NAMES->selected_by) && NAMES[_i].selected_by[i]; i++)
        ck_assert_msg(glob_matches(NAMES[_i].selected_by[i], name), "%s misses %s",
                      NAMES[_i].selected_by[i], name);
    for (size_t i = 0; i < COUNT_OF(NAMES->missed_by) && NAMES[_i].missed_by[i]; i++)
        ck_assert_msg(!glob_matches(NAMES[_i].missed_by[i], name), "%s selects %s",
                      NAMES[_i].missed_by[i], name);
}

TEST_EACH(a_printed_name_selects_its_function_and_no_other, NAMES)
{
    struct buffer printed = {0};
    for (int spelling = 0; spelling <= NAME_WHOLE; spelling++) {
        name_spell(&printed, NAMES[_i].name, spelling);
        const char *glob = test_format("%.*s", (int)printed.size, printed.data);
        for (size_t i = 0; i < COUNT_OF(NAMES); i++)
            ck_assert_msg(glob_matches(glob, NAMES[i].name) == (i == (size_t)_i), "%s on %s", glob,
                          NAMES[i].name);
    }
    buffer_release(&printed);
}

TEST_EACH(a_name_that_is_cut_anywhere_still_selects_itself, NAMES)
{
    for (int size = 1; NAMES[_i].name[size - 1]; size++) {
        const char *cut = test_format("%.*s", size, NAMES[_i].name);
        ck_assert(glob_matches(cut, cut));
        ck_assert(!glob_matches("nothing(<*", cut));
    }
}
