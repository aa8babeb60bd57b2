/* The tokens of protobuf's text format. */
#ifndef TFCKPT_CODEC_TEXT_TOKENS_H
#define TFCKPT_CODEC_TEXT_TOKENS_H

#include "base/bytes.h"

typedef enum tfckpt_token_kind {
  TFCKPT_TOKEN_END,
  TFCKPT_TOKEN_WORD,   /* a name or a number, with its sign */
  TFCKPT_TOKEN_STRING, /* one quoted literal, without its quotes and still escaped */
  TFCKPT_TOKEN_SYMBOL  /* any other single character, also the quote of an unclosed literal */
} tfckpt_token_kind;

/* Always stands on a token, having passed white space and comments. */
typedef struct tfckpt_tokens {
  tfckpt_token_kind kind;
  tfckpt_bytes text;
  size_t line;
  const char *at, *end;
} tfckpt_tokens;

/* Starts at the first token, after any byte-order mark. */
tfckpt_tokens tfckpt_tokens_of(tfckpt_bytes text);
void tfckpt_tokens_next(tfckpt_tokens *tokens);

/* Moves on if the token is this symbol. */
bool tfckpt_tokens_accept(tfckpt_tokens *tokens, char symbol);

/* Appends the bytes that a literal stands for. False if an escape in it is invalid. */
bool tfckpt_text_unescape(tfckpt_bytes literal, tfckpt_buffer *out);

/* Appends bytes with C's escapes, as TensorFlow prints strings. Bytes from 0x80 up pass through. */
void tfckpt_text_escape(tfckpt_bytes bytes, tfckpt_buffer *out);

#endif
