package acp

import (
	"context"
	"time"

	"agentbridge/internal/connect/uplink"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type clientCapabilities struct {
	Elicitation struct {
		Form model.JSON `json:"form"`
		URL  model.JSON `json:"url"`
	} `json:"elicitation"`
	Session struct {
		Notices model.JSON `json:"notices"`
		Options struct {
			Boolean model.JSON `json:"boolean"`
		} `json:"configOptions"`
	} `json:"session"`
	Meta map[string]model.JSON `json:"_meta"`
	// resumable says that it is a bridge, which goes on after a cut; see [position].
	resumable bool
}

// describeTime bounds what is asked of the agent on a client's behalf. An agent that
// is down still gets a session, and its error comes with the first prompt.
const describeTime = 20 * time.Second

// opening bounds the start of the agent and of a session. An editor waits for those as it would without the bridge.
func (c *client) opening() (context.Context, context.CancelFunc) {
	if c.local {
		return context.WithTimeout(c.ctx, uplink.StartTime)
	}
	return context.WithTimeout(c.ctx, describeTime)
}

// initialize answers every version with 1, and leaves it to the client to go on or not.
func (c *client) initialize(id []byte, params *jsonx.Object) ([]byte, error) {
	if params.Peek("protocolVersion") == nil {
		return nil, model.Errorf(model.Invalid, "protocolVersion is required")
	}
	c.can = new(clientCapabilities)
	given := params.Peek("clientCapabilities")
	_ = jsonx.Unmarshal(given, c.can) // what cannot be read is not there
	c.can.resumable = readNotes(jsonx.Parse(given)).Resumable
	c.greeting = jsonx.Open(nil).Members(params).Close()
	c.lobby = c.peer(nil, nil)

	own := c.agentGreeting()
	ctx, cancel := context.WithTimeout(c.ctx, describeTime/4)
	defer cancel()
	description, _ := c.server.Describe(ctx, c.agent)
	takes, info := allMedia, self()
	if info.Title = description.Name; description.Capabilities[model.Attachments].Support == model.Unsupported {
		takes = media{}
	}
	ownCan := own.Object("agentCapabilities")
	ownSessions := ownCan.Object("sessionCapabilities")
	sessions := jsonx.Open(nil).Raw("resume", emptyObject).Raw("close", emptyObject).Raw("delete", emptyObject).Raw("fork", emptyObject)
	if c.server.MayList() == nil {
		sessions = sessions.Raw("list", emptyObject)
	}
	can := jsonx.Open(nil).Flag("loadSession", true).Raw("promptCapabilities", jsonx.Open(nil).Merge(jsonx.Marshal(takes)).Merge(ownCan.Peek("promptCapabilities")).Close()).
		Raw("sessionCapabilities", sessions.Members(ownSessions).Close()).Raw("_meta", mergeMeta(notes{Resumable: c.can.resumable}.meta(), ownCan.Peek("_meta")))
	var ways [][]byte
	for _, way := range items(own.Value("authMethods")) {
		// One of the type "terminal" adds arguments to the command that the editor starts, which is the bridge's.
		if o := jsonx.Parse(way); o.String("type") != "terminal" || o.Object("_meta").Peek("terminal-auth") != nil {
			ways = append(ways, way)
		}
	}
	c.signsIn = ways != nil
	c.conn.Reply(id, jsonx.Open(nil).Int("protocolVersion", version).Raw("agentCapabilities", can.Members(ownCan).Close()).
		Raw("agentInfo", jsonx.Marshal(info)).Array("authMethods", ways).Members(own).Close())
	c.greeted.open(c)
	return nil, nil
}

// agentGreeting returns as much of an ACP agent's own answer to initialize as holds for this client.
func (c *client) agentGreeting() *jsonx.Object {
	if !c.local && len(c.server.Config().Agents[c.agent.Name].Extensions) == 0 {
		return jsonx.Parse(nil)
	}
	ctx, cancel := c.opening()
	defer cancel()
	req := c.base
	req.Peer = c.lobby
	result, _ := c.server.Bridge.Relay(ctx, req, model.PeerMessage{Method: methodInitialize}) // see describeTime
	own := jsonx.Parse(result)
	if c.local {
		return own
	}
	can := jsonx.Open(nil).Raw("_meta", own.Object("agentCapabilities").Peek("_meta"))
	return jsonx.Parse(jsonx.Open(nil).Raw("agentCapabilities", can.Close()).Raw("_meta", own.Peek("_meta")).Close())
}
