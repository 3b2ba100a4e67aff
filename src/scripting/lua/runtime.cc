// Lua 5.1.5 as one C++ unit, with what the patches call and a few additions to Lua's API.
//
// Compiled as C++, Lua raises an error by throwing an exception, which runs the destructors of the
// Rust frames that it passes. As C it would use longjmp, which may not cross such frames.
// The libraries for files, the operating system, modules and debugging are left out.

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <charconv>

extern "C" {

#define LUA_CORE
#include "lua.h"
#include "lauxlib.h"

// Lua's own definition catches every exception, which would include a Rust panic.
#undef LUAI_TRY
#define LUAI_TRY(L, jump, statement) try { statement } catch (struct lua_longjmp *) {}

// Most numbers that become text are whole, and `sprintf` takes ten times as long to write those.
static void write_number(char *text, double number) {
    if (number != 0 && fabs(number) < 1e14 && number == static_cast<long long>(number)) {
        *std::to_chars(text, text + LUAI_MAXNUMBER2STR - 1, static_cast<long long>(number)).ptr = 0;
    } else {
        lua_number2str(text, number);
    }
}
#undef lua_number2str
#define lua_number2str write_number

// Redis lets `[[` stand inside a long string, where Lua 5.1 would call it deprecated.
#undef LUA_COMPAT_LSTR

// How often a running script asks whether it must stop. Asking reads the clock.
static const int STEPS_PER_POLL = 32;
static const int MOST_BRACKET_LEVELS = 1 << 20;
// A level takes about 100 bytes of the C stack.
static const int DEEPEST_MATCH = 5000;

static thread_local int steps_left;
static thread_local int match_depth;

static void poll(lua_State *L);

static inline void count_step(lua_State *L) {
    if (--steps_left < 0) poll(L);
}

// The interpreter runs this after each jump. Saving `pc` lets `poll` see the current line.
#define luai_threadyield(L) if (--steps_left < 0) { (L)->savedpc = pc; poll(L); }

#define check_writable(L, table) \
    if ((table)->is_read_only) luaG_runerror(L, "Attempt to modify a readonly table")

// Counts one level of recursion in pattern matching for as long as it lives.
struct MatchDepth {
    explicit MatchDepth(lua_State *L) {
        if (match_depth == DEEPEST_MATCH) luaL_error(L, "pattern too complex");
        match_depth++;
    }
    ~MatchDepth() { match_depth--; }
};

#include "lapi.c"
#include "lcode.c"
#include "ldebug.c"
#include "ldo.c"
#include "ldump.c"
#include "lfunc.c"
#include "lgc.c"
#include "llex.c"
#include "lmem.c"
#include "lobject.c"
#include "lopcodes.c"
#include "lparser.c"
#include "lstate.c"
#include "lstring.c"
#include "ltable.c"
#include "ltm.c"
#include "lundump.c"
#include "lvm.c"
#include "lzio.c"

// Pushes `count` copies of `text` as one string.
static void push_repeated(lua_State *L, const char *text, size_t length, int count) {
    size_t total;
    if (__builtin_mul_overflow(length, count < 0 ? 0 : count, &total)) luaD_throw(L, LUA_ERRMEM);
    char *copies = static_cast<char *>(lua_newuserdata(L, total));
    for (size_t at = 0; at < total; at += length) memcpy(copies + at, text, length);
    lua_pushlstring(L, copies, total);
}

#include "lauxlib.c"
#include "lbaselib.c"
#include "lmathlib.c"
#include "lstrlib.c"
#include "ltablib.c"

// The first field of `Shared` in mod.rs, which is the allocator's user data.
typedef bool (*MustStop)(lua_State *L);

// Unwinds as a failed allocation does: with no message to allocate, and past any error handler.
void pagedis_abort(lua_State *L) {
    luaD_throw(L, LUA_ERRMEM);
}

static void poll(lua_State *L) {
    if ((*static_cast<MustStop *>(G(L)->ud))(L)) {
        // The next step asks again, so that `pcall` cannot keep a stopped script going.
        steps_left = 0;
        pagedis_abort(L);
    }
    steps_left = STEPS_PER_POLL;
}

// As lua_cpcall, but it allocates nothing and uses up none of a script's 200 levels of C calls.
int pagedis_protect(lua_State *L, Pfunc body, void *data) {
    int status = luaD_pcall(L, body, data, savestack(L, L->top), 0);
    L->top = L->base;
    return status;
}

// Lua makes these messages where nothing would catch a failed allocation, so they must exist already.
void pagedis_pin_messages(lua_State *L) {
    luaS_fix(luaS_newliteral(L, "error in error handling"));
    luaS_fix(luaS_newliteral(L, "C stack overflow"));
}

// As lua_checkstack, but a function that was given 8,000 arguments may still push its result.
void pagedis_reserve(lua_State *L, int slots) {
    luaD_checkstack(L, slots);
    if (L->ci->top < L->top + slots) L->ci->top = L->top + slots;
}

void pagedis_set_read_only(lua_State *L, int index) {
    hvalue(index2adr(L, index))->is_read_only = 1;
}

bool pagedis_is_read_only(lua_State *L, int index) {
    return hvalue(index2adr(L, index))->is_read_only;
}

bool pagedis_has_hash_part(lua_State *L, int index) {
    return hvalue(index2adr(L, index))->node != dummynode;
}

// As lua_rawset, but it also writes to a read-only table.
void pagedis_set(lua_State *L, int index) {
    Table *table = hvalue(index2adr(L, index));
    setobj2t(L, luaH_set(L, table, L->top - 2), L->top - 1);
    luaC_barriert(L, table, L->top - 1);
    L->top -= 2;
}

}
