/* A gcc.exe for tests under Wine, which runs Linux's mingw cross compiler.
 * Wine's pipes mean nothing to a Linux program, so the standard streams go through files. */
#include <ctype.h>
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define SCRIPT "s=$1; shift; exec x86_64-w64-mingw32-gcc \"$@\" <\"$s.0\" >\"$s.1\" 2>\"$s.2\""

/* A drive is a link in Wine's folder. */
static char *linux_path(char *path)
{
    if (!isalpha(path[0]) || path[1] != ':') {
        return path;
    }
    char *found = malloc(strlen(path) + strlen(getenv("WINEPREFIX")) + 20);
    sprintf(found, "%s/dosdevices/%c%s", getenv("WINEPREFIX"), tolower(path[0]), path + 1);
    for (char *slash; (slash = strchr(found, '\\')) != NULL;) {
        *slash = '/';
    }
    return found;
}

static void pour(FILE *from, FILE *to)
{
    _setmode(_fileno(from), _O_BINARY);
    _setmode(_fileno(to), _O_BINARY);
    for (int byte; (byte = getc(from)) != EOF;) {
        putc(byte, to);
    }
    fclose(from);
    fclose(to);
}

int main(int count, char **arguments)
{
    char stem[1000], files[3][1010];
    snprintf(stem, sizeof stem, "%s/gcc-%lu", getenv("TEMP"), GetCurrentProcessId());
    for (int i = 0; i < 3; i++) {
        snprintf(files[i], sizeof files[i], "%s.%d", stem, i);
    }
    char **command = calloc(count + 5, sizeof *command);
    memcpy(command, (char *[]){"/bin/sh", "-c", SCRIPT, "sh", linux_path(stem)},
           5 * sizeof *command);
    for (int i = 1; i < count; i++) {
        command[4 + i] = linux_path(arguments[i]);
    }
    LONG(WINAPI * spawn)(char **, int) =
        (void *)GetProcAddress(GetModuleHandleA("ntdll"), "__wine_unix_spawnvp");
    pour(stdin, fopen(files[0], "wb"));
    int status = spawn(command, 1);
    pour(fopen(files[1], "rb"), stdout);
    pour(fopen(files[2], "rb"), stderr);
    return status;
}
