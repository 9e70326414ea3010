#include "config_file.h"

#include "fileio.h"
#include "units.h"

#include <ctype.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>

#define CONFIG_MAX_BYTES (256 * KIB)

/* Text from a web page has no-break spaces and curly quotes. A byte-order mark is a blank too. */
static const char *const blanks[] = {" ", "\t", "\f", "\u00a0", "\ufeff"};
static const char *const quote_pairs[][2] = {
	{"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};

/* Each of these returns the length of what it looks for, or 0 if the text does not begin so. */
static size_t word_at(const char *text, const char *word)
{
	return strncasecmp(text, word, strlen(word)) == 0 ? strlen(word) : 0;
}

static size_t newline_at(const char *text)
{
	return word_at(text, "\r\n") ?: *text == '\r' || *text == '\n';
}

static size_t continuation_at(const char *text)
{
	size_t length = *text == '\\' ? 1 + strspn(text + 1, " \t") : 0;
	return length && newline_at(text + length) ? length + newline_at(text + length) : 0;
}

static size_t blank_at(const char *text)
{
	size_t length = continuation_at(text);
	for (size_t i = 0; !length && i < ARRAY_SIZE(blanks); i++)
		length = word_at(text, blanks[i]);
	return length;
}

static size_t escape_at(const char *text)
{
	return word_at(text, "\\\"") || (word_at(text, "\\\\") && !continuation_at(text + 1));
}

static const char *skip_blanks(const char *text)
{
	while (blank_at(text))
		text += blank_at(text);
	return text;
}

/* Whether the line has at most a comment left. In a hook, a semicolon belongs to the shell. */
static bool is_over(const char *text, bool is_hook)
{
	return strchr(is_hook ? "#\r\n" : "#;\r\n", *skip_blanks(text));
}

/* `inside` is NULL if the text begins with no quote, and the others if the line never closes it. */
struct quoted {
	const char *inside, *close, *after;
};

static struct quoted find_quoted(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(quote_pairs); i++) {
		const char *inside = text + word_at(text, quote_pairs[i][0]),
			   *close = quote_pairs[i][1];
		if (inside == text)
			continue;
		for (const char *at = inside; *at && !newline_at(at);
		     at += continuation_at(at) ?: 1U + (*text == '"' && escape_at(at)))
			if (word_at(at, close))
				return (struct quoted){
					.inside = inside, .close = at, .after = at + strlen(close)};
		return (struct quoted){.inside = inside};
	}
	return (struct quoted){0};
}

/* Where a value without outer quotes ends. No comment begins within quotes that are closed. */
static const char *bare_value_end(const char *text, bool is_hook)
{
	const char *end = text;
	bool has_open_quote = false;
	while (*end && !newline_at(end) &&
	       !((end == text || blank_at(end)) && is_over(end, is_hook))) {
		end = skip_blanks(end);
		struct quoted quoted = has_open_quote ? (struct quoted){0} : find_quoted(end);
		has_open_quote |= quoted.inside && !quoted.close;
		end = quoted.after ?: end + 1;
	}
	return end;
}

/* A continuation becomes a space. So does a no-break space, unless the whole value is quoted. */
static char *copy_value(const char *from, const char *end, char quote)
{
	char *copy = calloc((size_t)(end - from) + 1, 1);
	for (char *to = copy; to && from < end;) {
		from += quote == '"' && escape_at(from);
		size_t space = continuation_at(from) ?: quote ? 0 : word_at(from, "\u00a0");
		*to++ = (char)(space ? ' ' : *from);
		from += space ?: 1;
	}
	return copy;
}

/* These three move *text past what they take. */
static int take_value(const char **text, struct config_entry *entry, struct error *err)
{
	const char *start = *text;
	bool is_hook = strcmp(entry->key, "hook") == 0 || strcmp(entry->key, "stall-hook") == 0;
	struct quoted quoted = find_quoted(start);
	if (quoted.inside && !quoted.close)
		return fail(err, -EINVAL, "a quote is not closed");
	bool is_quoted = quoted.close && is_over(quoted.after, is_hook);
	/* A hook may begin with a quoted word, such as its program's path. */
	if (quoted.close && !is_quoted &&
	    !(is_hook && (blank_at(quoted.after) || *quoted.after == ';')))
		return fail(
			err, -EINVAL,
			"text follows the closing quote; leave the outer quotes out, or put a backslash before each inner one");
	*text = is_quoted ? quoted.after : bare_value_end(start, is_hook);
	entry->value = is_quoted ? copy_value(quoted.inside, quoted.close, *start)
				 : copy_value(start, *text, '\0');
	return entry->value ? 0 : fail_memory(err);
}

static int take_entry(const char **text, struct config_entry *entry, struct error *err)
{
	struct quoted quoted = find_quoted(*text);
	const char *key = quoted.inside ?: *text, *end = key += strspn(key, "-");
	while (isalnum((unsigned char)*end) || *end == '-' || *end == '_')
		end++;
	const char *after = end == quoted.close ? quoted.after : end, *value = skip_blanks(after);
	bool has_sign = *value == '=' || *value == ':', is_alone = is_over(value, false);
	if (end == key || (value == after && !has_sign && !is_alone))
		return fail(err, -EINVAL, "'%.*s' is not of the form KEY = VALUE",
			    (int)LESSER(strcspn(*text, "\r\n"), 64), *text);
	entry->key = strndup(key, (size_t)(end - key));
	if (!entry->key)
		return fail_memory(err);
	for (char *at = entry->key; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
	*text = skip_blanks(value + has_sign);
	return is_alone ? 0 : take_value(text, entry, err);
}

/* The file has no sections, but people who are used to them may give it a title. */
static int take_title(const char **text, struct error *err)
{
	const char *title = skip_blanks(*text + 1);
	const char *close =
		skip_blanks(title + (word_at(title, "lookback") ?: word_at(title, "daemon")));
	if (close == title || *close != ']' || !is_over(close + 1, false))
		return fail(err, -EINVAL, "the file has no sections, such as %.*s",
			    (int)LESSER(strcspn(*text, "\r\n"), 64), *text);
	*text = close + 1;
	return 0;
}

/* Reads on after a bad line, so that the other commands still find a running daemon's folders. */
static int parse(const char *path, const char *text, struct config_file *file, struct error *err)
{
	int status = 0;
	for (unsigned line = 1; *text;) {
		struct config_entry entry = {.line = line};
		struct error cause;
		const char *at = skip_blanks(text);
		int r = is_over(at, false) ? 0
			: *at == '['	   ? take_title(&at, &cause)
					   : take_entry(&at, &entry, &cause);
		if (r == 0 && entry.key && !vec_push(&file->entries, entry))
			r = fail_memory(&cause);
		if (r < 0) {
			status = status ?: fail(err, r, "%s:%u: %s", path, line, cause.message);
			free(entry.key);
			free(entry.value);
		}
		at = skip_blanks(at);
		at += strcspn(at, "\r\n");
		for (at += newline_at(at); text < at; text += newline_at(text) ?: 1)
			line += newline_at(text) > 0;
	}
	return status;
}

/* A file that declares itself UTF-16 is converted. Any other is bytes, as a command line is. */
static int decode(struct bytes *text)
{
	if (!word_at((char *)text->data, "\xff\xfe") && !word_at((char *)text->data, "\xfe\xff"))
		return 0;
	AUTO_VALUE(bytes_clear) struct bytes utf16 = *text;
	*text = (struct bytes){0};
	size_t room = 2 * utf16.size;
	char *from = (char *)utf16.data, *to = bytes_extend(text, room + 1);
	iconv_t converter = to ? iconv_open("UTF-8", "UTF-16") : (iconv_t)-1;
	if (converter == (iconv_t)-1)
		return negative_errno();
	int r = iconv(converter, &from, &utf16.size, &to, &room) == (size_t)-1 ? -EILSEQ : 0;
	iconv_close(converter);
	text->size -= room + 1;
	return r;
}

/* The user who ran sudo is trusted, since that user can run any command as root anyway. */
static bool may_command_root(uid_t owner)
{
	char text[16];
	snprintf(text, sizeof(text), "%u", owner);
	return !owner || strcmp(getenv("SUDO_UID") ?: "", text) == 0;
}

int config_file_read(const char *path, struct config_file *file, struct error *err)
{
	if (is_same_file(path, "/dev/null"))
		return 0;
	struct stat status;
	if (stat(path, &status) < 0)
		return fail_errno(err, "cannot read %s", path);
	/* A pipe could not be read again, and would hang the daemon. */
	if (!S_ISREG(status.st_mode))
		return fail(err, -EINVAL, "%s is not a regular file", path);
	if (status.st_mode & S_IWOTH)
		return fail(err, -EPERM, "anyone can write %s, and so choose a hook; chmod o-w it",
			    path);
	if (!geteuid() && !may_command_root(status.st_uid))
		return fail(err, -EPERM,
			    "user %u owns %s, and so can choose root's hook; chown root it",
			    status.st_uid, path);
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	int r = read_file(AT_FDCWD, path, CONFIG_MAX_BYTES, &text);
	if (r == -EFBIG)
		return fail(err, r, "%s is over the limit of %s", path,
			    size_text(CONFIG_MAX_BYTES).text);
	if (r < 0)
		return fail_code(err, r, "cannot read %s", path);
	if ((r = decode(&text)) < 0)
		return fail_code(
			err, r, "%s must be saved as UTF-8, since its UTF-16 cannot be read", path);
	if (strlen((char *)text.data) != text.size)
		return fail(err, -EINVAL, "%s is not text; save it as UTF-8", path);
	return parse(path, (char *)text.data, file, err);
}

void config_file_clear(struct config_file *file)
{
	vec_each(entry, &file->entries) {
		free(entry->key);
		free(entry->value);
	}
	vec_clear(&file->entries);
}

const char *config_path_default(void)
{
	const char *named = getenv(CONFIG_VARIABLE);
	struct stat status;
	if (named && *named)
		return named;
	return lstat(CONFIG_PATH_DEFAULT, &status) == 0 || errno != ENOENT ? CONFIG_PATH_DEFAULT
									   : NULL;
}

char *config_daemon_value(const char *key)
{
	AUTO_VALUE(config_file_clear) struct config_file file = {0};
	struct error err;
	const char *path = config_path_default(), *value = NULL;
	if (path)
		config_file_read(path, &file, &err);
	vec_each(entry, &file.entries)
		if (strcmp(entry->key, key) == 0)
			value = entry->value;
	return value && *value ? strdup(value) : NULL;
}
