/**
 * Imitations of how discussion sites lay out their posts. Each layout makes a page from posts, which
 * are `{ name, html, id }`, and surrounds them with the sort of text that such a site has.
 */

const each = (posts, make) => posts.map(make).join("\n");
/** Every other post is a reply to the one before. */
const nested = (posts, make) =>
  each(posts, (post, at) =>
    at % 2 ? "" : make(post, posts[at + 1] ? make(posts[at + 1], "") : ""),
  );
const IMAGE = `src="data:," width="24" height="24"`;
const ESSAY = `<p>Tomatoes split when a dry spell ends in heavy rain, because the flesh swells faster than the skin.</p>
  <h2>What to do about it</h2><p>Water them evenly, and pick the fruit before a storm.</p>`;
const TEASERS = [
  "Ten ways to keep the slugs from your lettuce",
  "Why nobody grows marrows any more",
  "A short history of the garden shed",
];
const rank = (id) => ["Well-known member", "New member", "Moderator"][id % 3];

/** The layouts whose posts may hold paragraphs, lists and quotes. */
export const THREADS = {
  "a link aggregator in tables": (
    posts,
  ) => `<table><tr><td><a href="#">new</a> | <a href="#">past</a></td></tr>
    <tr><td class="subtext"><span class="score">97 points</span> by <a class="hnuser" href="user?id=op">op</a> <span class="age"><a href="#">5 hours ago</a></span></td></tr></table>
    <table>${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<tr class="athing" id="${id}"><td><table><tr><td class="ind"></td><td class="default">
      <div><span class="comhead"><a class="hnuser" href="user?id=${name}">${name}</a> <span class="age"><a href="#">${id} hours ago</a></span> | <a href="#">parent</a></span></div><br>
      <div class="comment"><span class="c${id}a" data-body>${html}<div class="reply" data-trim><p><u><a href="#">reply</a></u></p></div></span></div></td></tr></table></td></tr>`,
    )}</table>`,

  "a link aggregator in nested lists": (posts) =>
    `<ol class="comments">${nested(
      posts,
      (
        { name, html, id },
        replies,
      ) => `<li class="comments_subtree"><div class="comment" id="c_x${id}k">
      <div class="voters"><a class="score" href="#">${id}</a></div><div class="details">
      <div class="byline"><a href="/~${name}"><img class="avatar" ${IMAGE}></a> <a href="/~${name}">${name}</a> edited <span>${id} hours ago</span> | <a href="#">link</a></div>
      <div class="comment_text" data-body>${html}</div></div></div><ol class="comments">${replies}</ol></li>`,
    )}</ol>`,

  "questions and answers, signed below": (
    posts,
  ) => `<div id="content"><div id="question-header"><h1><a href="#">Why do my tomatoes split?</a></h1></div>
    <div class="d-flex"><div><span>Asked</span> <time>2 years ago</time></div><div><span>Viewed</span> 12k times</div></div>
    <div id="mainbar">${nested(
      posts.map((post, at) => ({ ...post, isRemark: at % 2 })),
      ({ name, html, id, isRemark }, remark) =>
        isRemark
          ? `<li class="comment js-comment"><div class="comment-score">${id}</div><div class="comment-text"><div class="comment-body">
            <span class="comment-copy" data-body>${html}</span> – <div class="d-inline-flex"><a class="comment-user" href="/users/${id}/${name}">${name}</a></div>
            <span class="comment-date"><span class="relativetime-clean">Mar ${id}, 2021 at 9:15</span></span></div></div></li>`
          : `<div class="answer"><div class="post-layout"><div class="votecell"><div class="js-vote-count">${id}</div></div><div class="answercell">
            <div class="s-prose js-post-body" itemprop="text" data-body>${html}</div><div class="mt24"><div class="js-post-menu"><a href="#">Share</a> <a href="#">Follow</a></div>
            <div class="post-signature"><div class="user-info"><div class="user-action-time">edited <span class="relativetime">Mar 9, 2021 at 8:00</span></div><div class="user-details"><a href="/users/1/editor">editor</a></div></div></div>
            <div class="post-signature"><div class="user-info"><div class="user-action-time">answered <span class="relativetime">Mar ${id}, 2021 at 7:00</span></div>
            <div class="user-details" itemprop="author"><a href="/users/${id}/${name}">${name}</a><div class="-flair"><span>${id}k</span> <span>${id} gold badges</span></div></div></div></div></div></div>
            <div class="post-layout--right"><div class="comments"><ul class="comments-list">${remark}</ul></div><a href="#">Add a comment</a></div></div></div>`,
    )}<h2>Your Answer</h2><p>By posting your answer, you agree to the terms of service.</p></div>
    <div id="sidebar" role="complementary"><ul>${each(TEASERS, (title) => `<li><a href="#">${title}</a></li>`)}</ul></div></div>`,

  "a modern forum": (posts) =>
    `<h1>Why do my tomatoes split?</h1><div class="post-stream">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<div class="topic-post clearfix"><article id="post_${id}" class="boxed"><div class="row">
      <div class="topic-avatar"><a href="/u/${name}"><img class="avatar" ${IMAGE}></a></div><div class="topic-body">
      <div class="topic-meta-data"><div class="names"><span class="first username"><a href="/u/${name}">${name}</a></span><span class="user-title">${rank(id)}</span></div>
      <div class="post-infos"><a class="post-date" href="#"><span class="relative-date">Mar ${id}</span></a></div></div>
      <div class="regular contents"><div class="cooked" data-body>${html}</div><section class="post-menu-area"><nav><button>Reply</button></nav></section></div></div></div></article></div>`,
    )}</div><table class="topic-list">${each(
      TEASERS,
      (title, at) =>
        `<tr class="topic-list-item"><td><a class="title" href="#">${title}</a></td><td class="posters"><a href="/u/x"><img class="avatar" ${IMAGE}></a></td><td class="num">${at + 2} replies</td><td class="age">${at + 1}d</td></tr>`,
    )}</table>`,

  "a forum with author panels and signatures": (posts) =>
    `<h1>Why do my tomatoes split?</h1><div class="block-body">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<article class="message message--post"><div class="message-inner"><div class="message-cell message-cell--user"><section class="message-user">
      <div class="message-avatar"><a class="avatar" href="/members/${name}.${id}/"><img ${IMAGE}></a></div>
      <div class="message-userDetails"><h4 class="message-name"><a class="username" href="/members/${name}.${id}/">${name}</a></h4><h5 class="userTitle">${rank(id)}</h5></div>
      <div class="message-userExtras"><dl class="pairs"><dt>Joined</dt><dd>Mar ${id}, 2019</dd></dl><dl class="pairs"><dt>Messages</dt><dd>${id}04</dd></dl><dl class="pairs"><dt>Location</dt><dd>Little Snoring</dd></dl></div></section></div>
      <div class="message-cell message-cell--main"><div class="message-main"><header class="message-attribution"><a href="#"><time>Mar ${id}, 2021</time></a> <a href="#">#${id}</a></header>
      <div class="message-content"><div class="message-userContent"><article class="message-body"><div class="bbWrapper" data-body>${html}</div><div>&nbsp;</div></article></div>
      <div class="message-lastEdit">Last edited: <time>Mar 20, 2021</time></div>
      <aside class="message-signature"><div class="bbWrapper">I have had plot number ${id} for thirty years, and I still learn something there in every week of the season.</div></aside></div>
      <footer class="message-footer"><div class="reactionsBar">Reactions: <a href="/members/fan.9/">fan</a></div></footer></div></div></div></article>`,
    )}</div><div class="block"><h3>Similar threads</h3>${each(
      TEASERS,
      (title, at) =>
        `<div class="structItem"><div class="structItem-title"><a href="#">${title}</a></div><ul><li><a class="username" href="/members/x.${at}/">someone</a></li><li><time>May 1, 2020</time></li></ul><dl class="pairs"><dt>Replies</dt><dd>${at}</dd></dl></div>`,
    )}</div>`,

  "a forum whose body is inside its info": (posts) =>
    `<ol class="messageList">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<li class="message"><div class="messageUserInfo"><h3 class="userText"><a class="username" href="#">${name}</a><em class="userTitle">${rank(id)}</em></h3></div>
      <div class="messageInfo primaryContent"><div class="messageContent"><article><blockquote class="messageText" data-body>${html}</blockquote></article></div>
      <div class="baseHtml signature"><aside>Plot ${id} is the one with the blue shed and all of the weeds.</aside></div>
      <div class="messageMeta"><span class="authorEnd"><a class="username author" href="#">${name}</a>,</span> <abbr class="DateTime">Mar ${id}, 2015</abbr></div></div></li>`,
    )}</ol>`,

  "comments that fold, with bundled classes": (posts) =>
    nested(
      posts,
      (
        { name, html, id },
        replies,
      ) => `<details class="Thread_commentBox__aQzRt" open><summary><h3>Tomatoes considered harmful</h3>
      <div class="Thread_poster__x3Kpw">Posted Mar ${id}, 2020 10:15 UTC (Tue) by <b>${name}</b> (subscriber, #${id}) [<a href="#">Link</a>]</div></summary>
      <div class="Thread_formatted__9hYtt" data-body>${html}</div><form><button>Reply to this comment</button></form>${replies}</details>`,
    ),

  "an old forum in tables": (posts) =>
    `<div id="posts">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<div align="center"><table id="post${id}0" class="tborder"><tr><td class="thead">03-1${id % 10}-2009, 10:15 AM</td><td class="thead">#<a href="#">${id}</a></td></tr>
      <tr><td class="alt2"><div id="postmenu_${id}0"><a class="bigusername" href="member.php?u=${id}">${name}</a></div><div class="smallfont">${rank(id)}</div>
      <div class="smallfont"><div>Join Date: Mar 200${id % 10}</div><div>Posts: ${id}17</div></div></td>
      <td class="alt1"><div id="post_message_${id}0" data-body>${html}</div></td></tr>
      <tr><td class="alt2"></td><td class="alt1"><a href="#">Quote</a></td></tr></table></div>`,
    )}</div><table class="tborder"><tr><td class="thead">Posting Rules</td></tr><tr><td class="alt1"><div class="smallfont"><div>You may not post new threads</div><div>You may not post replies</div></div></td></tr></table>`,

  "a forum whose bodies are quotations": (posts) =>
    `<ol id="posts">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<li class="postbitlegacy postcontainer"><div class="posthead"><span class="postdate">03-1${id % 10}-2012, 10:15 AM</span></div><div class="postdetails">
      <div class="userinfo"><a class="username" href="member.php?${id}-${name}"><strong>${name}</strong></a><span class="usertitle">${rank(id)}</span><dl><dt>Posts</dt><dd>${id}17</dd></dl></div>
      <div class="postbody"><div class="postrow"><h2 class="title">Re: Tomatoes</h2><div class="content"><div id="post_message_${id}"><blockquote class="postcontent restore" data-body>${html}</blockquote></div></div></div>
      <div class="after_content"><blockquote class="signature restore"><div>Plot ${id} is the one with the blue shed and all of the weeds.</div></blockquote></div></div></div></li>`,
    )}</ol>`,

  "a news site with subjects and scores": (
    posts,
  ) => `<article><h1>Tomatoes considered harmful</h1><div class="details">Posted by <a rel="author" href="#">editor</a> on <time>Monday</time></div><div class="body">${ESSAY}</div></article>
    <ul id="commentlisting">${nested(
      posts,
      (
        { name, html, id },
        replies,
      ) => `<li class="comment full"><div class="cw"><div class="commentTop"><div class="title"><h4><a href="#">Re: Tomatoes considered harmful</a> <span class="score">(Score:${id})</span></h4></div>
      <div class="details"><span class="by">by <a href="/~${name}">${name}</a> <span class="uid">( ${id}0417 )</span></span> <span class="otherdetails">on Monday March 1, 2021 @10:15AM</span></div></div>
      <div class="commentBody"><div id="comment_body_${id}" data-body>${html}</div></div><div class="commentSub"><a href="#">Reply to This</a> <a href="#">Share</a></div></div><ul>${replies}</ul></li>`,
    )}</ul>`,

  "a blog with no element around a body": (
    posts,
  ) => `<div class="content-sidebar-wrap"><main><article class="post"><h1>Tomatoes</h1><p class="entry-meta">By <a rel="author" href="/author/ed/">Ed</a></p><div class="entry-content">${ESSAY}</div></article>
    <div class="author-box"><img class="avatar" ${IMAGE}><h4>About Ed</h4><p>Ed has written about vegetables for twenty years.</p></div>
    <h3>Comments</h3><ol class="commentlist">${nested(
      posts.map((post) => ({
        ...post,
        html: /<(p|ol)\b/.test(post.html) ? post.html : `<p>${post.html}</p>`,
      })),
      (
        { name, html, id },
        replies,
      ) => `<li class="comment byuser comment-author-${name} depth-${id}"><div class="comment-body" data-body>
      <div class="comment-author vcard" data-trim><img class="avatar" ${IMAGE}><cite class="fn">${name}</cite> <span class="says">says:</span></div>
      <div class="comment-meta commentmetadata" data-trim><a href="#">March ${id}, 2021 at 9:15 am</a></div>${html}
      <div class="reply" data-trim><a href="#">Reply</a></div></div><ul class="children">${replies}</ul></li>`,
    )}</ol><div id="respond"><p class="comment-notes">Your email address will not be published.</p><textarea></textarea></div></main>
    <div class="sidebar">${each(TEASERS, (title) => `<div class="widget"><p>${title}, and other stories.</p></div>`)}</div></div>`,

  "a blog whose bylines and bodies alternate": (
    posts,
  ) => `<div class="post"><h3 class="post-title">Tomatoes</h3><div class="post-body">${ESSAY}</div>
    <div class="post-footer"><span class="post-author">Posted by <span class="fn">Ed</span></span></div></div>
    <dl id="comments-block">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<dt class="comment-author"><a href="/profile/${id}">${name}</a> said...</dt><dd class="comment-body" data-body>${html}</dd>
      <dd class="comment-footer"><span class="comment-timestamp"><a href="#">March ${id}, 2011 at 9:15 AM</a></span></dd>`,
    )}</dl>`,

  "a microblog": (posts) =>
    `<div role="feed">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<article><div class="status__wrapper"><div class="status status-public"><div class="status__info"><a class="status__relative-time" href="/@${name}/${id}"><time>${id}h</time></a>
      <a class="status__display-name" href="/@${name}"><div class="status__avatar"><img ${IMAGE}></div><span class="display-name"><bdi><strong>${name}</strong></bdi> <span class="display-name__account">@${name}@garden.example</span></span></a></div>
      <div class="status__content"><div class="status__content__text" data-body>${html}</div></div>
      <a class="status-card" href="#"><strong>${TEASERS[id % 3]}</strong></a><div class="status__action-bar"><button>${id} boosts</button></div></div></div></article>`,
    )}</div><div class="server-banner"><p>This is one of many independent servers that you can use to take part.</p></div>`,

  "posts that are links, with atomic classes": (posts) =>
    `<div class="css-1">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<div class="css-1"><div class="css-1 r-a" role="link"><div class="css-1 r-b"><div class="css-1 r-c"><a href="/profile/${name}"><img ${IMAGE}></a></div><div class="css-1 r-d">
      <div class="css-1 r-e"><a class="css-2" href="/profile/${name}">${name}</a><a class="css-2" href="/profile/${name}">@${name}.example</a><a class="css-2" href="/profile/${name}/post/${id}">${id}h</a></div>
      <div class="css-1"><div class="css-2 r-f" dir="auto" data-body>${html}</div></div><div class="css-1 r-g"><button>${id}</button><div class="css-2 r-h">${id} likes</div></div></div></div></div></div>`,
    )}</div>`,

  "a social network whose names mean nothing": (posts) =>
    `<div class="xa">${nested(
      posts,
      (
        { name, html, id },
        replies,
      ) => `<div class="xb"><div class="xc" role="article"><div class="xd"><a href="/${name}"><img ${IMAGE}></a></div><div class="xe"><div class="xf">
      <span><a class="xg" role="link" href="/${name}"><span class="xh"><span dir="auto">${name}</span></span></a></span>
      <div class="xi"><span class="xj" dir="auto"><div class="xk" data-body>${html.replace(/<(\/?)p\b[^>]*>/g, "<$1div>")}</div></span></div></div>
      <ul class="xl"><li><a href="#">${id}w</a></li><li><div role="button">Like</div></li><li><span class="xm">See translation</span></li></ul></div></div><div>${replies}</div></div>`,
    )}</div>`,

  "product reviews": (
    posts,
  ) => `<h1>Tomato feed, 1 litre</h1><ul class="a-unordered-list"><li><span class="a-list-item">Feeds up to forty plants for a whole season.</span></li><li><span class="a-list-item">Made with seaweed from the north coast.</span></li></ul>
    <div>${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<div class="a-section review"><div class="a-row"><a class="a-profile" href="#"><div class="a-profile-avatar"><img ${IMAGE}></div><div class="a-profile-content"><span class="a-profile-name">${name}</span></div></a></div>
      <div class="a-row"><a class="review-title" href="#"><i><span>4.0 out of 5 stars</span></i></a></div><span class="review-date">Reviewed in the United Kingdom on ${id} March 2021</span>
      <div class="a-row review-format-strip"><span class="a-color-state">Verified Purchase</span></div>
      <div class="a-row review-data"><span class="review-text"><div class="reviewText" data-body>${html}</div></span></div>
      <div class="a-row"><span class="a-color-tertiary">${id} people found this helpful</span> <a href="#">Report</a></div></div>`,
    )}</div>`,

  "utility classes and plain names": (posts) =>
    `<main><h1 class="text-xl">Tomatoes</h1><div class="prose">${ESSAY}</div><section class="mt-8">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<div class="flex gap-2"><img class="rounded-full" ${IMAGE}><div class="flex-1"><p class="font-bold">${name}</p><p class="text-xs">${id} days ago</p>
      <div class="mt-1 text-sm" data-body>${html}</div><div class="flex"><button>Reply</button><span class="ml-2">${id} likes</span></div></div></div>`,
    )}</section></main>`,

  "bodies with no box": (posts) =>
    each(
      posts,
      ({ name, html }) =>
        `<div class="comment"><div class="author">${name}</div><div class="text" style="display: contents" data-body>${html}</div><div class="actions"><a href="#">Reply</a></div></div>`,
    ),

  "bare text with a closing byline": (posts) =>
    `<h1>Why do my tomatoes split?</h1>${each(
      posts,
      ({ name, html, id }) =>
        `<a name="${id}"></a><div class="comments" data-body>${html}<br><span class="smallcopy" data-trim>posted by <a href="/user/${id}">${name}</a> at <a href="#">9:15 AM</a> on March ${id} [<a href="#">2 favorites</a>]</span></div><br>`,
    )}<p class="copy">You are not logged in, so you cannot post a comment.</p>`,
};

/** The layouts whose posts are single lines. */
export const CHATS = {
  "a stream's chat in a sidebar": (posts) =>
    `<main><h1>Potting on, live</h1><p>Welcome to the greenhouse, where we stream on every weekday.</p></main><aside><div role="log">${each(
      posts,
      ({ name, html }) =>
        `<div class="chat-line__message"><div class="Layout-sc-1"><span class="chat-line__timestamp">9:15</span><span class="chat-line__username" role="button"><span class="chat-author__display-name">${name}</span></span><span>: </span><span data-body><span class="text-fragment">${html}</span></span></div></div>`,
    )}</div></aside>`,

  "a chat of custom elements": (posts) =>
    `<div id="items">${each(
      posts,
      ({
        name,
        html,
      }) => `<x-chat-text-message-renderer style="display: flex"><x-img id="author-photo"><img ${IMAGE}></x-img><div id="content"><span id="timestamp">9:15 AM</span>
      <x-author-chip><span id="author-name">${name}</span></x-author-chip> <span id="message" data-body>${html}</span></div></x-chat-text-message-renderer>`,
    )}</div>`,

  "a chat whose authors are buttons": (posts) =>
    `<div role="list">${each(
      posts,
      ({
        name,
        html,
      }) => `<div class="c-virtual_list__item" role="listitem"><div class="c-message_kit__gutter"><span class="c-message__sender"><button>${name}</button></span> <a class="c-timestamp" href="#">9:15</a><br>
      <div class="c-message_kit__blocks"><div class="p-rich_text_block"><div class="p-rich_text_section" data-body>${html}</div></div></div></div></div>`,
    )}</div>`,

  "a photo site whose comments are buttons": (posts) =>
    `<ul class="_a1">${each(
      posts,
      ({
        name,
        html,
        id,
      }) => `<div role="button" class="_a2"><li class="_a3"><img ${IMAGE}><div class="_az"><h3 class="_ay"><a href="/${name}/">${name}</a></h3>
      <div class="_ax"><span class="_aw" dir="auto" data-body>${html}</span></div><div class="_av"><a href="#"><time>${id}w</time></a><button>Reply</button></div></div></li></div>`,
    )}</ul>`,
};

/** Pages with text that is laid out in lists, and with no posts. */
export const WITHOUT_POSTS = {
  "an article": `<article class="post"><header><h1>Tomatoes</h1><span class="author">Ed</span> <time>Monday</time></header>
    <div class="post-content"><div class="block">${ESSAY}</div><div class="block">${ESSAY}</div></div></article>`,
  "a page of recommendations": `<h1>Recommended for you</h1><div class="grid">${each(
    TEASERS,
    (title, at) =>
      `<div class="tile"><h3><a href="#">${title}</a></h3><div><a href="/channel/${at}">Channel ${at}</a></div><div><span>${at + 1}2K views</span></div><div role="button">Subscribed</div></div>`,
  )}</div>`,
  "a product's features": `<h1>The self-watering pot</h1>${each(
    TEASERS,
    (title) =>
      `<div class="feature"><h2>${title}</h2><div class="blurb">We have thought about this one for a very long time.</div><a href="#">Sign Up</a></div>`,
  )}`,
};
